"""The workloads: their inputs, in the forms that the programs read, and their answers."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

T5_BUCKETS, T5_MAX_DISTANCE = 32, 128


@dataclass(frozen=True)
class Workload:
    heads: int
    key_heads: int
    queries: int
    keys: int
    size: int
    causal: bool = False
    t5: bool = False
    window: int | None = None
    half: bool = False

    def arguments(self) -> list[str]:
        sizes = [self.heads, self.key_heads, self.queries, self.keys, self.size]
        return [str(number) for number in [*sizes, int(self.causal), int(self.half)]]

    def description(self) -> str:
        fields: dict[str, object] = {"causal": self.causal}
        if self.t5:
            fields["position"] = {
                "type": "t5",
                "bidirectional": True,
                "max_distance": T5_MAX_DISTANCE,
            }
        if self.window is not None:
            fields["pattern"] = [{"type": "window", "left": self.window, "right": self.window}]
        return json.dumps(fields)

    def write(self, folder: Path) -> NDArray[np.float64]:
        """Saves seeded inputs, and returns the output that float64 arithmetic gives."""
        random = np.random.default_rng(1)
        element = np.float16 if self.half else np.float32

        def noise(*shape: int) -> NDArray[np.float32]:
            """Values that the workload's element type holds exactly."""
            return random.standard_normal(shape, np.float32).astype(element).astype(np.float32)

        q = noise(self.heads, self.queries, self.size)
        k, v = noise(2, self.key_heads, self.keys, self.size)
        tensors = {"q": q, "k": k, "v": v}
        for name, tensor in tensors.items():
            tensor.tofile(folder / f"{name}.f32")

        positions = np.arange(self.keys)
        distances = positions - positions[-self.queries :, None]
        visible = np.full(distances.shape, True)
        if self.causal:
            visible &= distances <= 0
        if self.window is not None:
            visible &= np.abs(distances) <= self.window
        if not visible.all():
            visible.tofile(folder / "visible.u8")

        bias = np.zeros((self.heads, 1, 1), np.float32)
        if self.t5:
            tensors["t5_table"] = noise(T5_BUCKETS, self.heads)
            bias = np.moveaxis(tensors["t5_table"][t5_buckets(distances)], -1, 0)
            bias.tofile(folder / "bias.f32")
        stored = {name: tensor.astype(element) for name, tensor in tensors.items()}
        save_file(stored, folder / "case.safetensors", {"attention": self.description()})

        output = np.empty(q.shape)
        for head in range(self.heads):
            key_head = head // (self.heads // self.key_heads)
            scores = q[head] @ k[key_head].T.astype(np.float64) / np.sqrt(self.size) + bias[head]
            # Scores are of order 1, so they need no shift.
            weights = np.exp(scores) * visible
            output[head] = weights @ v[key_head] / weights.sum(axis=1, keepdims=True)
        return output


def t5_buckets(distances: NDArray[np.int64]) -> NDArray[np.int64]:
    side, exact = T5_BUCKETS // 2, T5_BUCKETS // 4
    lengths = np.abs(distances)
    # Base 2 is exact where a distance lies on a bucket's edge.
    share = np.log2(np.maximum(lengths, exact) / exact) / np.log2(T5_MAX_DISTANCE / exact)
    far = np.minimum(exact + (share * (side - exact)).astype(np.int64), side - 1)
    return np.where(lengths < exact, lengths, far) + np.where(distances > 0, side, 0)


WORKLOADS = {
    "dense": Workload(8, 8, 1024, 1024, 64),
    "causal": Workload(8, 8, 1024, 1024, 64, causal=True),
    "t5": Workload(8, 8, 1024, 1024, 64, t5=True),
    "window": Workload(4, 4, 4096, 4096, 64, window=256),
    "decode": Workload(32, 8, 1, 4096, 128),
}
WORKLOADS |= {f"{name}-f16": replace(workload, half=True) for name, workload in WORKLOADS.items()}
