"""Times wgpu-attention beside its peers on the same inputs, and checks every result.

`peers/run` builds the programs and calls this. A peer is a program with the arguments

    CALLS HEADS KEY_HEADS QUERIES KEYS SIZE CAUSAL

whose working folder holds raw arrays: q.f32, k.f32, v.f32, and where the workload has them bias.f32
[heads, queries, keys] and visible.u8 [queries, keys]. It prints each call's milliseconds on a line,
from the start until the device is done, and writes output.f32 [heads, queries, size].
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from workloads import WORKLOADS, Workload

OURS = "wgpu-attention"
SETTINGS = {
    "MESA_SHADER_CACHE_DISABLE": "true",
    "__GL_SHADER_DISK_CACHE": "0",
    # ggml passes over software drivers unless one is named, and computes in f16 where it can.
    "GGML_VK_VISIBLE_DEVICES": "0",
    "GGML_VK_DISABLE_F16": "1",
    "GGML_VK_DISABLE_COOPMAT": "1",
    "GGML_VK_DISABLE_COOPMAT2": "1",
}
TOLERANCE = 5e-5
# ggml rounds the bias to f16.
GGML_TOLERANCE = 5e-3


@dataclass(frozen=True)
class Measurement:
    first: float
    fastest: float
    error: float


class Bench:
    """One workload's inputs in a folder, and its answer."""

    def __init__(self, workload: Workload, folder: Path, repeat: int) -> None:
        self.workload, self.folder, self.repeat = workload, folder, repeat
        self.expected = workload.write(folder)
        self.adapter = ""

    def run_ours(self, program: str) -> Measurement:
        flags = ["--out", "out.safetensors", "--repeat", str(self.repeat), "--json"]
        report = json.loads(self.call([program, "run", "case.safetensors", *flags]))
        self.adapter = report["adapter"]
        error = self.error(load_file(self.folder / "out.safetensors")["output"])
        return Measurement(report["first_ms"], report["min_ms"], error)

    def run_peer(self, command: list[str]) -> Measurement:
        output = self.folder / "output.f32"
        output.unlink(missing_ok=True)
        printed = self.call([*command, str(1 + self.repeat), *self.workload.arguments()])
        first, *later = map(float, printed.split())
        return Measurement(first, min(later), self.error(np.fromfile(output, np.float32)))

    def call(self, command: list[str]) -> str:
        # An empty home folder holds no compiled shader and no autotuning result.
        with TemporaryDirectory() as home:
            empty = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TMPDIR"], home)
            environment = SETTINGS | os.environ | empty
            done = subprocess.run(
                command,
                cwd=self.folder,
                env=environment,
                capture_output=True,
                text=True,
                check=False,
            )
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed with status {done.returncode}:\n{done.stderr}")
        return done.stdout

    def error(self, output: NDArray[np.float32]) -> float:
        return float(np.abs(output.reshape(self.expected.shape) - self.expected).max())


def print_table(title: str, rows: dict[str, dict[str, Measurement]], field: str) -> None:
    """A Markdown table. Those of times end with the faster of burn and ggml over wgpu-attention."""
    is_time = field != "error"
    header = ["Workload", *next(iter(rows.values())), *(["Ratio"] if is_time else [])]
    lines = [header, ["---", *["---:"] * (len(header) - 1)]]
    for name, row in rows.items():
        values = {program: getattr(measurement, field) for program, measurement in row.items()}
        cells = [format(value, ",.1f" if is_time else ".1e") for value in values.values()]
        if is_time:
            cells.append(f"{min(values['burn'], values['ggml']) / values[OURS]:.2f}×")
        lines.append([name, *cells])
    print(f"\n{title}\n")
    for label, *cells in lines:
        print(f"| {label:8} |", *(f"{cell:>14} |" for cell in cells))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("peers/run", description="Times wgpu-attention and its peers.")
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(WORKLOADS)}")
    parser.add_argument("--repeat", type=int, default=7, help="timed calls after the first")
    parser.add_argument("--torch", action="store_true", help="add PyTorch's native CPU attention")
    for program in ("ours", "burn", "ggml"):
        parser.add_argument(f"--{program}", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no workload is named {unknown.pop()}")
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    peers = {"burn": [arguments.burn], "ggml": [arguments.ggml]}
    if arguments.torch:
        peers["PyTorch CPU"] = [sys.executable, str(Path(__file__).with_name("time_torch.py"))]

    rows = {}
    for name in arguments.workloads or WORKLOADS:
        print(f"Timing {name}", file=sys.stderr)
        with TemporaryDirectory() as folder:
            bench = Bench(WORKLOADS[name], Path(folder), arguments.repeat)
            row = {OURS: bench.run_ours(arguments.ours)}
            rows[name] = row | {peer: bench.run_peer(command) for peer, command in peers.items()}
        for program, measurement in rows[name].items():
            print(f"  {program}: {measurement}", file=sys.stderr)
            if not measurement.error <= (GGML_TOLERANCE if program == "ggml" else TOLERANCE):
                sys.exit(f"{program} is wrong on {name}, by {measurement.error}")

    print(f"Adapter: {bench.adapter}")
    print("Ratio: the time of the faster of burn and ggml, over that of wgpu-attention")
    print_table(f"Fastest of {arguments.repeat} calls, ms", rows, "fastest")
    print_table("First call with cold shader caches, ms", rows, "first")
    print_table("Largest difference from float64", rows, "error")


if __name__ == "__main__":
    main()
