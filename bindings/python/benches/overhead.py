"""overhead.py ARRAY_CALL: times warm calls of the package beside the library's array call in Rust.

ARRAY_CALL is the program built from `array_call.rs`. PyTorch's own attention is timed too.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

import wgpu_attention
import wgpu_attention.torch

SHAPES = [(8, 1024, 64), (8, 16, 64)]
ROUNDS = 41
RUST = "Rust's array call"


def timed(function: Callable[..., object], *arguments: object) -> Callable[[], float]:
    def call() -> float:
        start = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start

    return call


def compare(shape: tuple[int, int, int], rust: subprocess.Popen[str]) -> None:
    def in_rust() -> float:
        assert rust.stdin and rust.stdout
        print(*shape, file=rust.stdin, flush=True)
        return float(rust.stdout.readline())

    h, t, d = np.indices(shape)
    arrays = [np.sin(h + step * t * d).astype(np.float32)[None] for step in (1, 2, 3)]
    tensors = [torch.from_numpy(array) for array in arrays]
    calls = {
        RUST: in_rust,
        "wgpu_attention": timed(wgpu_attention.attention, *arrays),
        "wgpu_attention.torch": timed(wgpu_attention.torch.scaled_dot_product_attention, *tensors),
        "PyTorch on the CPU": timed(torch.nn.functional.scaled_dot_product_attention, *tensors),
    }
    for call in calls.values():
        call()
    # A machine's speed drifts, so the calls take turns, in both orders.
    orders = [list(calls)[:: (-1) ** turn] for turn in range(ROUNDS)]
    rounds = [{name: calls[name]() for name in order} for order in orders]
    print(" × ".join(map(str, shape)), "    best, and the median ratio to Rust's call of its round")
    for name in calls:
        ratio = statistics.median(times[name] / times[RUST] for times in rounds)
        print(f"  {name:22}{min(times[name] for times in rounds) * 1e3:9.2f} ms{ratio:7.2f}")


def main() -> None:
    print(wgpu_attention.current_device())
    pipe = subprocess.PIPE
    with subprocess.Popen(sys.argv[1], stdin=pipe, stdout=pipe, text=True) as rust:
        for shape in SHAPES:
            compare(shape, rust)


if __name__ == "__main__":
    main()
