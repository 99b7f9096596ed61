"""Runs one form of a program on one workload, and checks each result."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from programs import OURS, Form, tolerance
from workloads import Workload

# ggml passes over software drivers unless one is named.
DEFAULTS = {"GGML_VK_VISIBLE_DEVICES": "0"}
CACHE_PLACES = [
    "HOME",
    "XDG_CACHE_HOME",
    "TMPDIR",
    "MESA_SHADER_CACHE_DIR",
    "__GL_SHADER_DISK_CACHE_PATH",
]


class Disqualified(Exception):
    """The form failed, or its result is wrong."""


class Entrant:
    """A form with a folder of its own, where only its first run finds no compiled shaders."""

    def __init__(
        self, form: Form, workload: Workload, inputs: Path, expected: NDArray[np.float64]
    ) -> None:
        self.form, self.workload, self.expected = form, workload, expected
        self.folder = inputs.with_name(f"{form.program}-{form.name}".replace(" ", "-"))
        self.folder.mkdir()
        for file in inputs.iterdir():
            (self.folder / file.name).symlink_to(file)
        # The milliseconds of each run's first call, and of the fastest of its other calls.
        self.first: list[float] = []
        self.fastest: list[float] = []
        self.error = 0.0
        self.adapter = ""

    def run(self, repeat: int) -> None:
        run = self.run_ours if self.form.program == OURS else self.run_peer
        first, fastest, output = run(repeat)
        error = float(np.abs(output.reshape(self.expected.shape) - self.expected).max())
        largest = float(np.abs(self.expected).max())
        if not error <= tolerance(self.form.program, self.workload.half, largest):
            raise Disqualified(f"is wrong by {error:.1e}")
        self.first.append(first)
        self.fastest.append(fastest)
        self.error = max(self.error, error)

    def run_ours(self, repeat: int) -> tuple[float, float, NDArray[np.float32]]:
        flags = ["--out", "out.safetensors", "--repeat", str(repeat), "--json"]
        report = json.loads(self.call(["run", "case.safetensors", *flags]))
        self.adapter = report["adapter"]
        output = load_file(self.folder / "out.safetensors")["output"]
        return report["first_ms"], report["min_ms"], output.astype(np.float32)

    def run_peer(self, repeat: int) -> tuple[float, float, NDArray[np.float32]]:
        output = self.folder / "output.f32"
        output.unlink(missing_ok=True)
        printed = self.call([str(1 + repeat), *self.workload.arguments()])
        first, *later = map(float, printed.split())
        return first, min(later), np.fromfile(output, np.float32)

    def call(self, arguments: list[str]) -> str:
        caches = dict.fromkeys(CACHE_PLACES, str(self.folder))
        done = subprocess.run(
            [*self.form.command, *arguments],
            cwd=self.folder,
            env=DEFAULTS | os.environ | self.form.settings | caches,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise Disqualified(f"failed with status {done.returncode}:\n{done.stderr}")
        return done.stdout
