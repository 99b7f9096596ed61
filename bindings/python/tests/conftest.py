import os

import pytest

import wgpu_attention

TILINGS = os.environ.get("WGPU_ATTENTION_TILINGS", "auto,gpu").split(",")


@pytest.fixture(scope="session", params=TILINGS)
def tiling(request):
    """Runs a test on the device's own tiling, and on the one that GPUs get."""
    wgpu_attention.use_device(tiling=request.param)
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """On a software driver, the GPU tiling compiles for long. So only a share of it is quick."""
    for item in items:
        chosen = item.callspec.params.get("tiling") if hasattr(item, "callspec") else None
        if chosen == "gpu" and not item.get_closest_marker("quick_on_gpu"):
            item.add_marker(pytest.mark.slow)
