"""What several files of tests need."""

import subprocess
import sys
from pathlib import Path

import torch

REPOSITORY = Path(__file__).parents[3]
# Of outputs. Gradients have twice these.
TOLERANCES = {torch.float32: 5e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def assert_near(found, expected, tolerance, name="output", least=1.0):
    """The tolerance is a share of the largest expected value, or of `least` if that is larger."""
    found, expected = (torch.as_tensor(own).detach().double() for own in (found, expected))
    assert found.shape == expected.shape, name
    if expected.numel():
        error, largest = (found - expected).abs().max(), max(least, expected.abs().max())
        assert error <= tolerance * largest, f"{name} is off by {error / largest:.2e} of {largest}"


def run_python(program, **options):
    """What a program prints in a process of its own, which must end well and soon."""
    command = [sys.executable, "-c", program]
    ended = subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=300, **options
    )
    assert ended.returncode == 0, ended.stderr
    return ended
