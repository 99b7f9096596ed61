"""Devices, threads, signals and forks. Each program has a process of its own."""

import os

from support import run_python

START = """
import sys, warnings
import numpy as np
import wgpu_attention as wa

x = np.ones((2, 2, 20, 8), np.float32)

def works():
    return np.allclose(wa.attention(x, x, x), 1)

def refusal(call, *arguments, **settings):
    try:
        call(*arguments, **settings)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
"""


def test_it_needs_only_numpy_and_names_a_software_driver_once():
    ended = run_python(f"""{START}
warnings.simplefilter("always")
assert works() and works()
assert "torch" not in sys.modules
print(wa.current_device().kind)
""")
    assert ended.stderr.count("software driver") == (ended.stdout.strip() == "software")


def test_a_device_is_chosen_by_value_index_or_name():
    run_python(f"""{START}
first = wa.devices()[0]
assert wa.current_device() in wa.devices()
for choice in first, 0, first.name.upper():
    assert wa.use_device(choice) == first == wa.current_device()
for choice in len(wa.devices()), -1, "no such card", 0.5:
    assert refusal(wa.use_device, choice).startswith("ValueError: device: ")
assert refusal(wa.use_device, tiling="big").startswith("ValueError: tiling: ")
# Either the device has tensor cores, or the choice fails at once and the earlier one stays.
refused = refusal(wa.use_device, tiling="matrix")
assert refused is None or refused.startswith("ValueError: tiling: ")
assert works()
""")


def test_no_device_is_an_exception():
    program = f"{START}\nprint(refusal(works))"
    ended = run_python(program, env=os.environ | {"WGPU_ADAPTER_NAME": "no such card"})
    assert ended.stdout.startswith("DeviceError: no usable graphics adapter")


def test_a_lost_device_is_an_exception_and_the_next_call_opens_it_again():
    run_python(f"""{START}
assert works()
wa._native.destroy_device()
assert refusal(works).startswith("DeviceError: ")
assert works()
""")


def test_a_fork_works_before_the_first_call_and_is_an_exception_after_it():
    run_python(f"""{START}
import os

def in_child(check):
    if (child := os.fork()) == 0:
        # Unlike the children of multiprocessing, this one runs its exit handlers.
        sys.exit(7 if check() else 1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7

assert in_child(works)
assert works()
for call in works, wa.devices, wa.use_device, wa.current_device:
    assert in_child(lambda: refusal(call).startswith("DeviceError: this process was forked"))
assert works()
""")


def test_threads_share_the_device():
    run_python(f"""{START}
from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(4) as pool:
    outputs = pool.map(lambda n: wa.attention(x, x, n * x), range(24))
assert all(np.allclose(output, n) for n, output in enumerate(outputs))
""")


def test_another_thread_runs_during_a_call_and_ctrl_c_ends_it():
    # The call would take hours on a CPU. With the GIL held, the timer could not send its signal.
    run_python(f"""{START}
import signal, threading, traceback

signal.signal(signal.SIGINT, signal.default_int_handler)
assert works()
long = np.broadcast_to(np.ones(64, np.float32), (1, 1, 1 << 20, 64))
threading.Timer(2, signal.raise_signal, [signal.SIGINT]).start()
try:
    wa.attention(long, long, long)
    sys.exit("it ran to its end")
except KeyboardInterrupt:
    assert "_native.attend" in traceback.format_exc()
assert works()
""")
