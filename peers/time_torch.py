"""Times PyTorch's native CPU attention. programs.py describes the arguments and files."""

import sys
import time
from pathlib import Path

import numpy as np
import torch


def read(file: str, *shape: int) -> torch.Tensor:
    element = np.bool_ if file.endswith(".u8") else np.float32
    return torch.from_numpy(np.fromfile(file, element).reshape(1, *shape))


def main() -> None:
    calls, heads, key_heads, queries, keys, size, causal, half = map(int, sys.argv[1:])
    element = torch.float16 if half else torch.float32
    q = read("q.f32", heads, queries, size).to(element)
    k, v = (read(file, key_heads, keys, size).to(element) for file in ("k.f32", "v.f32"))
    mask = None
    if Path("bias.f32").exists():
        mask = read("bias.f32", heads, queries, keys).to(element)
    elif Path("visible.u8").exists() and not causal:
        mask = torch.where(read("visible.u8", 1, queries, keys), 0.0, -torch.inf).to(element)

    for _ in range(calls):
        start = time.perf_counter()
        output = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, mask, is_causal=bool(causal), enable_gqa=heads != key_heads
        )
        print(1e3 * (time.perf_counter() - start))
    output.float().numpy().tofile("output.f32")


if __name__ == "__main__":
    main()
