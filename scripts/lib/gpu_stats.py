"""gpu_stats.py MESA COMMAND: runs calls on drivers that only compile, and reads their logs."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file


@dataclass(frozen=True)
class Driver:
    name: str
    shim: str
    chip_variable: str
    logging: dict[str, str]
    # One match for each shader. Apple's compiler counts half registers.
    statistics: str
    register_unit: float = 1


AMD = Driver(
    "radeon",
    "amdgpu",
    "AMDGPU_GPU_ID",
    {"RADV_DEBUG": "shaderstats,asm"},
    r"disasm:(?P<code>.*?)\nVGPRs: (?P<registers>\d+).*?Spilled VGPRs: (?P<spills>\d+)"
    r".*?Scratch size: (?P<scratch>\d+).*?\nInstructions: (?P<size>\d+)",
)
NVIDIA = Driver(
    "nouveau",
    "nouveau",
    "NOUVEAU_CHIPSET",
    {"NAK_DEBUG": "print"},
    r"Instruction count: (?P<size>\d+).*?Spills to mem: (?P<spills>\d+)"
    r".*?Num GPRs: (?P<registers>\d+).*?SLM size: (?P<scratch>\d+)",
)
APPLE = Driver(
    "asahi",
    "asahi",
    "",
    {"AGX_MESA_DEBUG": "shaderdb"},
    r"(?P<size>\d+) instrs.*?(?P<registers>\d+) gprs.*?(?P<scratch>\d+) scratch"
    r".*?(?P<spills>\d+):\d+ spills",
    0.5,
)
CHIPS = {
    "navi21": (AMD, "navi21"),
    "navi31": (AMD, "navi31"),
    "gfx1201": (AMD, "gfx1201"),
    "Ampere": (NVIDIA, "172"),
    "M1": (APPLE, ""),
}
TOKENS = 512
KERNELS = {
    "portable": (TOKENS, "f4"),
    "decoding": (1, "f4"),
    "matrix": (TOKENS, "f2"),
    "backward": (TOKENS, "f4"),
}


@dataclass
class Call:
    size: int
    kernel: str = "portable"
    position: dict[str, object] = field(default_factory=lambda: {"type": "none"})
    tables: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def shaders(self, chip: str) -> list[re.Match[str]]:
        """The statistics of each shader that the chip compiles, largest first."""
        (driver, identity), (queries, element) = CHIPS[chip], KERNELS[self.kernel]
        keys = (2, TOKENS, self.size)
        shapes = {"q": (8, queries, self.size), "k": keys, "v": keys, **self.tables}
        if self.kernel == "backward":
            shapes["grad_output"] = shapes["q"]
        mesa, command = Path(sys.argv[1]), sys.argv[2]
        libraries = mesa / "usr/lib/x86_64-linux-gnu"
        manifest = mesa / f"usr/share/vulkan/icd.d/{driver.name}_icd.json"
        settings = {
            **driver.logging,
            **({driver.chip_variable: identity} if identity else {}),
            "VK_DRIVER_FILES": str(manifest),
            "WGPU_BACKEND": "vulkan",
            "MESA_SHADER_CACHE_DISABLE": "true",
        }
        with tempfile.NamedTemporaryFile() as case:
            tensors = {name: np.zeros(shape, element) for name, shape in shapes.items()}
            save_file(tensors, case.name, {"attention": json.dumps({"position": self.position})})
            loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
            shim = ["--preload", libraries / f"lib{driver.shim}_noop_drm_shim.so"]
            tiling = "matrix" if self.kernel == "matrix" else "gpu"
            run = [command, "run", case.name, "--trust-device", "--tiling", tiling]
            log = subprocess.check_output(
                [str(word) for word in loader + shim + run],
                env=os.environ | settings,
                stderr=subprocess.STDOUT,
                text=True,
            )
        found = re.finditer(driver.statistics, log, re.DOTALL)
        return sorted(found, key=lambda shader: -int(shader["size"]))


def count(lines: list[str]) -> Counter[str]:
    """AMD instructions by kind, and the bytes of workgroup memory that they move."""
    kinds = {
        "multiply-adds": r"v_fma(c|ak|mk)?_f32",
        "matrix": r"v_wmma",
        "vector": r"v_",
        "all": r"v_|ds_|buffer_|global_",
        "barriers": r"s_barrier",
    }
    counts: Counter[str] = Counter()
    for name in (line.split()[0] for line in lines if line.strip()):
        counts.update(kind for kind, start in kinds.items() if re.match(start, name))
        if moved := re.fullmatch(r"ds_(?:read|write)(2?)\w*_b(\d+)", name):
            counts["bytes"] += int(moved[2]) // 8 * (2 if moved[1] else 1)
    return counts


def loops(code: str) -> tuple[Counter[str], list[Counter[str]]]:
    """The instructions outside every loop, and those of each loop without its inner loops."""
    lines = code.splitlines()
    starts: dict[str, int] = {}
    ends: dict[int, int] = {}
    for number, line in enumerate(lines):
        if line.startswith("BB"):
            starts[line.split(":")[0]] = number
        elif (jump := re.search(r"branch\S* (BB\d+)", line)) and jump[1] in starts:
            ends[starts[jump[1]]] = number
    bodies = []
    for start in sorted(ends, reverse=True):
        bodies.append(count(lines[start : ends[start] + 1]))
        lines[start : ends[start] + 1] = [""] * (ends[start] + 1 - start)
    return count(lines), bodies[::-1]


def weighed(*parts: tuple[Counter[str], int]) -> Counter[str]:
    total: Counter[str] = Counter()
    for counts, trips in parts:
        total.update({kind: trips * number for kind, number in counts.items()})
    return total


def step(code: str, size: int) -> Counter[str]:
    """One thread's instructions in one step of the portable kernel, rare branches included."""
    bodies = loops(code)[1]
    outer, *fetching = (body for body in bodies if body["barriers"])
    products = [body for body in bodies if not body["barriers"] and body["multiply-adds"] >= 128]
    # Keys are fetched 32 columns at a time, and values 32 keys. A product takes 8 quads of those.
    trips = [size // 32] + [2] * (size // 64)
    fetched = zip(fetching, trips, strict=True)
    multiplied = zip(products, (8 * number for number in trips), strict=True)
    return weighed((outer, 1), *fetched, *multiplied)


def product(code: str, inner: int) -> Counter[str]:
    """One thread's instructions in a matrix product, which fetches 4 quads at a time."""
    straight, (fetching, multiplying) = loops(code)
    return weighed((straight, 1), (fetching, -(-inner // 16)), (multiplying, -(-inner // 4)))


def print_registers() -> None:
    print("kernel    size  chip     registers  spills  scratch  matrix instructions")
    for kernel in KERNELS:
        for size in (64, 128):
            for chip in ("navi31", "gfx1201", "Ampere") if kernel == "matrix" else CHIPS:
                shaders = Call(size, kernel).shaders(chip)
                if kernel == "backward":
                    # The call makes the forward pass too, whose shader may be the largest.
                    forward = Call(size).shaders(chip)[0]["size"]
                    shaders = [shader for shader in shaders if shader["size"] != forward]
                largest = shaders[0].groupdict()
                registers = int(largest["registers"]) * CHIPS[chip][0].register_unit
                spills, scratch = (
                    sum(int(s[kind]) for s in shaders) for kind in ("spills", "scratch")
                )
                matrix = count(largest.get("code", "").splitlines())["matrix"] or ""
                print(
                    f"{kernel:9} {size:4}  {chip:8} {registers:9.0f} {spills:7} {scratch:8} {matrix:8}"
                )


def print_hot_loop() -> None:
    print("\nportable kernel on navi21, one thread and step")
    for size in (64, 128):
        counts = step(Call(size).shaders("navi21")[0]["code"], size)
        useful = counts["multiply-adds"]
        print(
            f"size {size:3}: {useful} multiply-adds, {useful / counts['vector']:.1%} of the vector"
            f" instructions, {counts['bytes'] / useful:.2f} bytes of workgroup memory each"
        )


def print_positions() -> None:
    """Each scheme's kernel and products, for a row of 2,048 keys, over the plain kernel."""
    print("\nvector and memory instructions over plain attention on navi21, 2,048 keys of 64")
    keys, size = 2048, 64
    t5 = {"type": "t5", "bidirectional": True, "max_distance": 128}
    shaw = {name: (33, size) for name in ("shaw_keys", "shaw_values")}
    xl = {"xl_keys": (8, 4095, size), "xl_content_bias": (8, size), "xl_position_bias": (8, size)}
    # With the blocks that each product has for a tile of rows. A band of 256 rows meets 2,303 distances.
    schemes = [
        ("none", Call(size), 0),
        ("T5", Call(size, "portable", t5, {"t5_table": (32, 8)}), 0),
        ("ALiBi", Call(size, "portable", {"type": "alibi"}), 0),
        ("Shaw", Call(size, "portable", {"type": "shaw", "left": 16, "right": 16}, {**shaw}), 1),
        ("XL", Call(size, "portable", {"type": "xl", "left": 2047, "right": 2047}, xl), 18),
    ]
    totals = []
    for name, call, blocks in schemes:
        kernel, *others = (shader["code"] for shader in call.shaders("navi21"))
        products = [product(code, size) for code in others if "s_barrier" in code]
        totals.append(
            keys // 64 * step(kernel, size)["all"] + blocks * sum(p["all"] for p in products)
        )
        print(f"{name:6} {totals[-1] / totals[0]:.2f}")


print_registers()
print_hot_loop()
print_positions()
