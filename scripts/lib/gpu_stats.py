"""gpu_stats.py MESA COMMAND: runs calls on drivers that only compile, and reads their logs."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from gpu_listings import Block, amd_blocks, apple_blocks, braced_blocks, step_counts, usual_counts


@dataclass(frozen=True)
class Driver:
    name: str
    shim: str
    chip_variable: str
    logging: dict[str, str]
    # One match for each shader. Apple's compiler counts half registers.
    statistics: str
    blocks: Callable[[str], list[Block]]
    register_unit: float = 1


AMD = Driver(
    "radeon",
    "amdgpu",
    "AMDGPU_GPU_ID",
    {"RADV_DEBUG": "shaderstats,asm"},
    r"disasm:(?P<code>.*?)\nVGPRs: (?P<registers>\d+).*?Spilled VGPRs: (?P<spills>\d+)"
    r".*?Scratch size: (?P<scratch>\d+).*?\nInstructions: (?P<size>\d+)",
    amd_blocks,
)
NVIDIA = Driver(
    "nouveau",
    "nouveau",
    "NOUVEAU_CHIPSET",
    {"NAK_DEBUG": "print"},
    r"after calc_instr_deps:(?P<code>.*?)"
    r"Instruction count: (?P<size>\d+).*?Spills to mem: (?P<spills>\d+)"
    r".*?Num GPRs: (?P<registers>\d+).*?SLM size: (?P<scratch>\d+)",
    braced_blocks,
)
APPLE = Driver(
    "asahi",
    "asahi",
    "",
    {"AGX_MESA_DEBUG": "shaderdb,shaders"},
    r"\n(?P<code>block0 .*?)CS shader: "
    r"(?P<size>\d+) instrs.*?(?P<registers>\d+) gprs.*?(?P<scratch>\d+) scratch"
    r".*?(?P<spills>\d+):\d+ spills",
    apple_blocks,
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
    "portable backward": (TOKENS, "f4"),
    "matrix backward": (TOKENS, "f2"),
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
        if "backward" in self.kernel:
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
            tiling = "matrix" if "matrix" in self.kernel else "gpu"
            run = [command, "run", case.name, "--trust-device", "--tiling", tiling]
            log = subprocess.check_output(
                [str(word) for word in loader + shim + run],
                env=os.environ | settings,
                stderr=subprocess.STDOUT,
                text=True,
            )
        found = re.finditer(driver.statistics, log, re.DOTALL)
        return sorted(found, key=lambda shader: -int(shader["size"]))


def step(call: Call, chip: str, code: str) -> Counter[str]:
    """The portable kernel fetches keys 32 columns at a time, and 64 columns of values in two halves."""
    return step_counts(CHIPS[chip][0].blocks(code), [call.size // 32] + [2] * (call.size // 64))


def product(code: str, inner: int) -> Counter[str]:
    """One thread's instructions in a matrix product on AMD, which fetches 4 quads at a time."""
    blocks = amd_blocks(code)
    return usual_counts(blocks, set(range(len(blocks))), [-(-inner // 16), 4])


def print_kernels() -> None:
    print("kernel             size  chip     registers  spills  scratch  of a usual step")
    for kernel in KERNELS:
        for size in (64, 128):
            for chip in ("navi31", "gfx1201", "Ampere") if "matrix" in kernel else CHIPS:
                call, share = Call(size, kernel), ""
                shaders = call.shaders(chip)
                if "backward" in kernel:
                    # The call makes the forward pass too, whose shader may be the largest.
                    forward = Call(size, kernel.split()[0]).shaders(chip)[0]["size"]
                    shaders = [shader for shader in shaders if shader["size"] != forward]
                if kernel == "portable":
                    counts = step(call, chip, shaders[0]["code"])
                    useful = counts["multiply-adds"]
                    share = f"{useful} multiply-adds, {useful / counts['all']:.0%} of all"
                elif kernel == "matrix":
                    counts = step(call, chip, shaders[0]["code"])
                    useful = counts["matrix"]
                    share = (
                        f"{useful} on matrices, {counts['all'] / useful - 1:.1f} others for each"
                    )
                registers = max(int(s["registers"]) for s in shaders) * CHIPS[chip][0].register_unit
                spills, scratch = (
                    sum(int(s[kind]) for s in shaders) for kind in ("spills", "scratch")
                )
                print(
                    f"{kernel:18} {size:4}  {chip:8} {registers:9.0f} {spills:7} {scratch:8}  {share}"
                )


def print_positions() -> None:
    """Each scheme's kernel and products, for a row of 2,048 keys, over the plain kernel."""
    print("\ninstructions over plain attention on navi21, 2,048 keys of 64")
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
            keys // 64 * step(call, "navi21", kernel)["all"]
            + blocks * sum(p["all"] for p in products)
        )
        print(f"{name:6} {totals[-1] / totals[0]:.2f}")


print_kernels()
print_positions()
