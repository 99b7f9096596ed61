"""Reads the listings of Mesa's compilers, and counts the instructions that a thread usually runs."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

KINDS = {
    "multiply-adds": r"ffma|v_(dual_)?fma(c|ak|mk)?_f32",
    "matrix": r"hmma|v_wmma",
    "powers": r"mufu\.exp2|v_exp|exp2",
}


@dataclass
class Block:
    """Instructions with no branch among them, by kind."""

    counts: Counter[str] = field(default_factory=Counter)
    successors: list[int] = field(default_factory=list)

    def add(self, name: str) -> None:
        self.counts.update(["all", *(k for k, start in KINDS.items() if re.match(start, name))])

    def work(self) -> int:
        """More than 0 if it has a product or a softmax, which no usual step skips."""
        counts = self.counts
        return counts["matrix"] + counts["multiply-adds"] // 16 + counts["powers"] // 4


def amd_blocks(listing: str) -> list[Block]:
    blocks, starts, branches = [Block()], {}, []
    for line in listing.splitlines():
        words = line.split()
        if words and words[0].startswith("BB"):
            blocks[-1].successors.append(len(blocks))
            starts[words[0].rstrip(":")] = len(blocks)
            blocks.append(Block())
        elif words and re.fullmatch(r"[a-z]+_\w+", words[0]):
            blocks[-1].add(words[0])
            if "branch" in words[0]:
                branches.append((blocks[-1], words[1]))
                blocks[-1].successors += [] if words[0] == "s_branch" else [len(blocks)]
                blocks.append(Block())
    for block, label in branches:
        block.successors.append(starts[label])
    return blocks


def braced_blocks(listing: str) -> list[Block]:
    """For NVIDIA's and Apple's chips. A block ends in `} -> SUCCESSORS`."""
    found = re.findall(
        r"^block\D*(\d+)[^\n]*\{\n(.*?)^\}([^\n]*)", listing, re.DOTALL | re.MULTILINE
    )
    order = {number: index for index, (number, _, _) in enumerate(found)}
    blocks = []
    for _, body, ending in found:
        blocks.append(
            Block(successors=[order[n] for n in re.findall(r"\d+", ending.split("from")[0])])
        )
        for line in filter(str.strip, body.splitlines()):
            code = line.split("//")[0].split(" = ")[-1]
            blocks[-1].add(next(word for word in code.split() if not word.startswith("@")))
    return blocks


def apple_blocks(log: str) -> list[Block]:
    """The log has a shader after each pass, and then likewise its short preamble."""
    listings = [braced_blocks(listing) for listing in re.split(r"\n(?=block0 )", log)]
    longest = max(map(len, listings))
    return [blocks for blocks in listings if 2 * len(blocks) > longest][-1]


def loops(blocks: list[Block]) -> dict[int, set[int]]:
    """The blocks of each loop, by its first. In these listings only a loop's end jumps back."""
    found: dict[int, set[int]] = {}
    for end, block in enumerate(blocks):
        for first in (n for n in block.successors if n <= end):
            body = found.setdefault(first, {first})
            added = {end}
            while added := added - body:
                body |= added
                added = {n for n in range(first, len(blocks)) if added & set(blocks[n].successors)}
    return dict(sorted(found.items()))


def working_loops(blocks: list[Block]) -> dict[int, set[int]]:
    return {n: body for n, body in loops(blocks).items() if any(blocks[m].work() for m in body)}


def usual_counts(blocks: list[Block], body: set[int], turns: list[int]) -> Counter[str]:
    """Along the shortest way through `body` that has all its work. `turns` are of the loops there."""
    start, bodies = min(body), loops(blocks)
    inner = [loop for first, loop in working_loops(blocks).items() if first in body - {start}]
    times = dict.fromkeys(body, 1)
    for loop, count in zip(inner, turns, strict=True):
        times.update({n: times[n] * count for n in loop})

    def entrance(n: int, m: int) -> int:
        """AMD's compiler enters a loop at its test, which comes last."""
        return min(
            (first for first, loop in bodies.items() if m in loop and n not in loop), default=m
        )

    @cache
    def rest(n: int) -> tuple[int, int, Counter[str]]:
        """From a block to the end: the work, the instructions negated, and the counts."""
        onward = {entrance(n, m) for m in blocks[n].successors if m > n}
        for first in (m for m in blocks[n].successors if start < m <= n):
            onward |= {m for own in bodies[first] for m in blocks[own].successors} - bodies[first]
        ways = (rest(m) for m in onward & body - {start})
        work, size, counts = max(ways, key=lambda way: way[:2], default=(0, 0, Counter[str]()))
        own = Counter({kind: times[n] * count for kind, count in blocks[n].counts.items()})
        return work + blocks[n].work(), size - own["all"], counts + own

    return rest(start)[2]


def step_counts(blocks: list[Block], fetches: list[int]) -> Counter[str]:
    """One step of a kernel. Its loops that fetch have these turns, and a product's loop has 8."""
    step, *others = working_loops(blocks).values()
    inner, left = [loop for loop in others if loop < step], iter(fetches)
    turns = [8 if any(loop < other for other in inner) else next(left) for loop in inner]
    return usual_counts(blocks, step, turns)
