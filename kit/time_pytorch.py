"""Times PyTorch's attention on the workloads and inputs of the kit's benchmarks.

The argument is the JSON file that they saved. KIT_TORCH_DEVICE=cpu runs this with no GPU.
"""

import json
import math
import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

try:
    import torch
except ImportError as error:
    print(f"PyTorch was not timed: {error}.")
    sys.exit()

DEVICE = os.environ.get("KIT_TORCH_DEVICE", "cuda")
T5_BUCKETS, T5_MAX_DISTANCE = 32, 128
# The workloads that name blocks of keys, and the size of those.
BY_BLOCKS, BLOCK = ["BigBird", "selected"], 64
# FlexAttention's own size of a mask's blocks, which all its configurations divide.
FLEX_BLOCK = 128
# As in the kit's benchmarks.
MOST_RUNS, ENOUGH_SECONDS = 20, 0.3
# Clock cycles for which the device may be held up: from about a millisecond to a seventh of a second.
HOLDS = [1 << 21, 1 << 23, 1 << 25, 1 << 28]
# Wide enough for any kernel's rounding. Other inputs or another mask would be far outside it.
TOLERANCE = 1e-2
# FlexAttention compiles for each workload, so the time may run out. These kinds matter most.
FLEX_ORDER = ["T5", *BY_BLOCKS, "causal", "dense", "decoding"]
LEGEND = """\
Times are the fastest call's, by the device's clock and without launching, as this crate's are. A *
marks one that has the host's time in it. "ours" is PyTorch's time over this crate's: above 1, the
crate is faster. SDPA gets T5, BigBird and selected blocks as dense masks, and FlexAttention gets the
last two as masks of blocks, all made beforehand. SDPA takes a decoding group's heads as rows. With
both passes and T5, SDPA gives the gradient of its mask, and FlexAttention that of each distance's
bias. "Flex, blocks 128" stands in where blocks of 64 fail, and visits more pairs."""

Call = Callable[[], torch.Tensor]


def noise(shape: list[int], seed: int) -> torch.Tensor:
    """The benchmarks' own inputs: each value is a hash of its index."""
    bits = torch.arange(math.prod(shape), device=DEVICE) + (seed << 28)
    for _ in range(2):
        bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return ((bits >> 21) / 512 - 2).reshape(shape)


def t5_bucket(distance: int) -> int:
    side, exact, length = T5_BUCKETS // 2, T5_BUCKETS // 4, abs(distance)
    if length >= exact:
        # Base 2 is exact where a distance lies on a bucket's edge.
        share = math.log2(length / exact) / math.log2(T5_MAX_DISTANCE / exact)
        length = min(exact + int(share * (side - exact)), side - 1)
    return length + (side if distance > 0 else 0)


@dataclass
class Problem:
    kind: str
    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    block_lists: list[list[int]]
    # Without it, only the forward pass runs.
    grad_output: torch.Tensor | None
    learned: list[torch.Tensor] = field(default_factory=list)

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Problem":
        sizes = row["sizes"]
        element = torch.float16 if row["element"] == "f16" else torch.float32
        queries = [sizes[name] for name in ("batch", "heads", "queries", "head_size")]
        keys = [sizes[name] for name in ("batch", "key_heads", "keys", "head_size")]
        q, k, v = (x.to(element) for x in (2 * noise(queries, 1), noise(keys, 2), noise(keys, 3)))
        grad_output = noise(queries, 5).to(element) if row["backward"] else None
        problem = cls(row["kind"], q, k, v, row["blocks"] or [], grad_output)
        problem.learn(q, k, v)
        return problem

    def learn(self, *tensors: torch.Tensor) -> None:
        """Asks for the tensors' gradients, if there is a backward pass."""
        if self.grad_output is not None:
            self.learned += [tensor.requires_grad_() for tensor in tensors]

    def passes(self, forward: Call) -> Call:
        """With a backward pass, the call returns the gradient of q in place of the output."""
        if self.grad_output is None:
            return forward
        return lambda: torch.autograd.grad(forward(), self.learned, self.grad_output)[0]

    def biases(self) -> torch.Tensor:
        """T5's bias for each head and each distance, from the lowest."""
        heads, tokens = self.q.shape[1:3]
        buckets = [t5_bucket(distance) for distance in range(1 - tokens, tokens)]
        return noise([T5_BUCKETS, heads], 4)[buckets].T.to(self.q.dtype).contiguous()

    def blocks(self) -> torch.Tensor:
        """Whether each block of queries sees each block of keys."""
        visible = torch.zeros([len(self.block_lists)] * 2, dtype=torch.bool)
        for index, blocks in enumerate(self.block_lists):
            visible[index, blocks] = True
        return visible.to(DEVICE)


def sdpa(problem: Problem) -> Call:
    q, k, v, mask = problem.q, problem.k, problem.v, None
    if problem.kind == "T5":
        mask = problem.biases().unfold(1, k.shape[2], 1).flip(1)[None].contiguous()
        problem.learn(mask)
    elif problem.kind in BY_BLOCKS:
        scores = torch.where(problem.blocks(), 0.0, -math.inf).to(q.dtype)
        mask = scores.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
    elif problem.kind == "decoding":
        # With enable_gqa, f32 would fall back on PyTorch's slowest kernel.
        q = q.reshape(*k.shape[:2], -1, q.shape[3])
    attend = torch.nn.functional.scaled_dot_product_attention
    return lambda: attend(q, k, v, mask, is_causal=problem.kind == "causal")


def flex(problem: Problem, mask_block: int = BLOCK) -> Call:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    tokens, mode = problem.k.shape[2], None
    options: dict[str, object] = {"enable_gqa": problem.kind == "decoding"}

    def block_mask(sees: Callable[..., torch.Tensor], size: int) -> object:
        return create_block_mask(sees, None, None, tokens, tokens, device=DEVICE, BLOCK_SIZE=size)

    if problem.kind == "T5":
        biases = problem.biases()
        problem.learn(biases)
        options["score_mod"] = lambda score, b, h, i, j: score + biases[h, j - i + (tokens - 1)]
    elif problem.kind == "causal":
        options["block_mask"] = block_mask(lambda b, h, i, j: j <= i, FLEX_BLOCK)
    elif problem.kind in BY_BLOCKS:
        blocks, size = problem.blocks(), BLOCK
        options["block_mask"] = block_mask(
            lambda b, h, i, j: blocks[i // size, j // size], mask_block
        )
        if mask_block < FLEX_BLOCK:
            # A tile must divide the mask's blocks.
            tiles = ["BLOCK_M", "BLOCK_N"]
            if problem.grad_output is not None and problem.q.dtype == torch.float16:
                # On an H100 the one default configuration has tiles of 128, and PyTorch 2.11 drops
                # it before it reads these options. Autotuning brings in smaller ones.
                tiles += ["BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2"]
                mode = "max-autotune-no-cudagraphs"
            options["kernel_options"] = dict.fromkeys(tiles, mask_block)
    # Past its limit on recompiling, PyTorch would quietly run the unfused form.
    torch.compiler.reset()
    attend = torch.compile(flex_attention, dynamic=False, mode=mode)
    return lambda: attend(problem.q, problem.k, problem.v, **options)


def time_once(call: Call) -> tuple[float, bool]:
    """A call's seconds, and whether the host's time is in them."""
    if DEVICE != "cuda":
        began = time.perf_counter()
        call()
        return time.perf_counter() - began, True
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for cycles in HOLDS:
        # An idle device would wait for each launch between the events. So it is held up until the
        # whole call is queued. PyTorch has no public way to do that.
        torch.cuda._sleep(cycles)
        start.record()
        call()
        end.record()
        began_early = start.query()
        end.synchronize()
        if not began_early:
            break
    return start.elapsed_time(end) / 1e3, began_early


def fastest(call: Call) -> tuple[float, bool]:
    deadline, runs = time.perf_counter() + ENOUGH_SECONDS, [time_once(call)]
    while len(runs) < MOST_RUNS and time.perf_counter() < deadline:
        runs.append(time_once(call))
    return min(runs)


def measure(row: dict[str, Any], prepare: Callable[[Problem], Call]) -> str:
    problem = Problem.of(row)
    call = problem.passes(prepare(problem))
    last_row = call()[-1, -1, -1].float().cpu()
    expected = torch.tensor(row["last_row_of_grad_q" if row["backward"] else "last_row"])
    error = (last_row - expected).abs().max().item()
    seconds, includes_host = fastest(call)
    if row["kind"] == "decoding":
        rate = f"{row['bytes'] / seconds / 1e9:.2f} GB/s"
    else:
        rate = f"{row['operations'] / seconds / 1e12:.4f} TFLOP/s"
    ratio = f"{1e3 * seconds / row['time_ms']:.2f}x" if row["matches"] else "-"
    verdict = "" if error <= TOLERANCE else " WRONG"
    mark = "*" if includes_host else " "
    return f"{1e3 * seconds:>10.3f}{mark}{rate:>17}{ratio:>9}  {error:.1e}{verdict}"


def report(row: dict[str, Any], name: str, prepare: Callable[[Problem], Call]) -> bool:
    """Prints one line, and returns whether the kernel ran."""
    try:
        with torch.set_grad_enabled(row["backward"]):
            figures, has_run = measure(row, prepare), True
    # Running out of memory, or having no compiler, should cost only this row.
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        cause = " ".join(str(error).split())[:100]
        figures, has_run = f"failed: {type(error).__name__}: {cause}", False
    keys, size = row["sizes"]["keys"], row["sizes"]["head_size"]
    passes = "both" if row["backward"] else "forward"
    print(f"{row['kind']:<9}{keys:>6}{size:>6}  {row['element']:<6}{passes:<9}{name:<18}{figures}")
    return has_run


def main() -> None:
    if DEVICE == "cuda" and not torch.cuda.is_available():
        print(f"PyTorch was not timed: its version {torch.__version__} finds no CUDA device.")
        return
    # PyTorch has no kernel for pages or 8-bit keys. Their rows compare with its plain decoding.
    rows = [row for row in json.loads(Path(sys.argv[1]).read_text()) if row["kind"] in FLEX_ORDER]
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU, not a GPU"
    print(f"PyTorch {torch.__version__} on {device}\n\n{LEGEND}\n")
    titles = f"{'kernel':<18}{'ms':>10}{'rate':>18}{'ours':>9}  error"
    print(f"workload   keys  head  type  passes   {titles}")
    by_interest = sorted(rows, key=lambda row: (row["element"], FLEX_ORDER.index(row["kind"])))
    for row in rows:
        report(row, "SDPA", sdpa)
    for row in by_interest:
        if not report(row, "FlexAttention", flex) and row["kind"] in BY_BLOCKS:
            report(row, f"Flex, blocks {FLEX_BLOCK}", partial(flex, mask_block=FLEX_BLOCK))


if __name__ == "__main__":
    main()
