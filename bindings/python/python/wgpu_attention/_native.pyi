from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = tuple[NDArray[Any], str]

__all__ = [
    "DeviceError",
    "adapters",
    "after_fork",
    "attend",
    "choose",
    "current_adapter",
    "destroy_device",
    "differentiate",
    "holds_numbers",
    "software_driver",
]

class DeviceError(RuntimeError): ...

def adapters() -> list[dict[str, Any]]: ...
def current_adapter() -> dict[str, Any]: ...
def software_driver() -> str | None: ...
def choose(index: int | None, tiling: str) -> None: ...
def destroy_device() -> None: ...
def after_fork() -> None: ...
def holds_numbers(name: str) -> bool: ...
def attend(
    description: str, inputs: dict[str, _Array], output: _Array, statistics: _Array
) -> None: ...
def differentiate(
    description: str,
    inputs: dict[str, _Array],
    results: tuple[_Array, _Array],
    given: tuple[_Array, _Array | None],
    gradients: dict[str, _Array],
) -> None: ...
