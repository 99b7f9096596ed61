"""The programs that are compared, and the forms in which each can run.

A peer is a program with the arguments

    CALLS HEADS KEY_HEADS QUERIES KEYS SIZE CAUSAL HALF

whose working folder holds raw arrays: q.f32, k.f32, v.f32, and where the workload has them bias.f32
[heads, queries, keys] and visible.u8 [queries, keys]. If HALF is 1, it converts the numbers to f16
before it starts the clock. It prints each call's milliseconds on a line, from the start until the
device is done, and writes output.f32 [heads, queries, size].
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

OURS, BURN, GGML, TORCH = "wgpu-attention", "burn", "ggml", "PyTorch CPU"


@dataclass(frozen=True)
class Form:
    """One build of a program, with one choice of its settings."""

    program: str
    name: str
    command: list[str]
    settings: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.program} ({self.name})"


def list_forms(ours: Path, peers: Path, with_torch: bool) -> list[Form]:
    forms = [
        Form(OURS, "default", [str(ours)]),
        Form(BURN, "SPIR-V", [str(peers / "time-burn-spirv")]),
        Form(BURN, "WGSL", [str(peers / "time-burn-wgsl")]),
        *ggml_forms(peers / "time-ggml"),
    ]
    if with_torch:
        script = Path(__file__).resolve().with_name("time_torch.py")
        forms.append(Form(TORCH, "default", [sys.executable, str(script)]))
    return forms


def ggml_forms(program: Path) -> list[Form]:
    """ggml uses all that a device has, which is not always fastest, nor right."""
    no_matrices = ["GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2"]
    switches = {
        "f16 sums": ["TIME_GGML_F16_SUMS"],
        "default": [],
        "no coopmat2": ["GGML_VK_DISABLE_COOPMAT2"],
        "no matrices": no_matrices,
        "f32 only": [*no_matrices, "GGML_VK_DISABLE_F16"],
    }
    return [
        Form(GGML, name, [str(program)], dict.fromkeys(on, "1")) for name, on in switches.items()
    ]


def tolerance(program: str, is_half: bool, largest_expected: float) -> float:
    """The largest difference from float64 that counts as right."""
    if is_half:
        # Peers may round their scores and weights to f16 too.
        return (2e-3 if program == OURS else 5e-3) * max(1.0, largest_expected)
    # ggml rounds the bias to f16, and in its faster forms the other inputs.
    return 5e-3 if program == GGML else 5e-5
