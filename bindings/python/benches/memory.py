"""The peak memory of a T5 encoder's training step, accelerated and with eager attention.

Each runs in a process of its own, whose largest resident size counts. On a software driver, that
includes the device's memory. It fails if the accelerated step takes over a quarter of the other.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import torch
from transformers import T5Config, T5EncoderModel

from wgpu_attention.transformers import accelerate

TOKENS = 8192
# The width is t5-small's. Eager attention keeps 2 GiB more for each further layer.
LAYERS = 2


def step(is_accelerated: bool) -> float:
    """Prints its figures, and returns the peak in GiB."""
    torch.manual_seed(0)
    config = T5Config(num_layers=LAYERS, dropout_rate=0.0, attn_implementation="eager")
    model = T5EncoderModel(config).train()
    if is_accelerated:
        accelerate(model)
    optimiser = torch.optim.AdamW(model.parameters())
    ids = torch.randint(config.vocab_size, (1, TOKENS))
    start = time.perf_counter()
    loss = (model(ids)[0] - 1).square().mean()
    loss.backward()
    optimiser.step()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    name = "accelerated" if is_accelerated else "eager"
    print(f"{name:12}{peak:6.2f} GiB{seconds:6.0f} s   loss {loss.item():.6f}", flush=True)
    return peak


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        accelerated, eager = pool.map(step, [True, False])
    print(f"ratio {accelerated / eager:.3f}")
    if accelerated > eager / 4:
        sys.exit("the accelerated step takes more than a quarter")


if __name__ == "__main__":
    main()
