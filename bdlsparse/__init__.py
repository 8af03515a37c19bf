"""SGHMC in sparse neural networks: models, masks, the sampler, ensembles and their measures."""

from importlib import import_module, util
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .interface import *  # noqa: F403
    from .study.records import recorded_results as recorded_results


def __getattr__(name: str) -> Any:
    """Nothing loads before it is used: PyTorch alone takes seconds, which `bdlsparse --help` must not."""
    if name == "recorded_results":
        return import_module(".study.records", __name__).recorded_results
    if name.isidentifier() and util.find_spec(f"{__name__}.{name}"):
        return import_module(f".{name}", __name__)
    interface = import_module(".interface", __name__)
    if name == "__all__":
        return [*interface.__all__, "__version__", "recorded_results"]
    if name not in interface.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(interface, name))


def __dir__() -> list[str]:
    return [*globals(), *__getattr__("__all__")]
