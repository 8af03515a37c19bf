"""The options with which numba compiles every kernel."""

import warnings
from collections.abc import Callable
from typing import Any

import numba

# Not all of fastmath: NaN must survive, so that divergence is noticed.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, and cache beside the source or, if that is read-only, in the user's cache.

    A kernel that Python calls must not return an array: numba would turn a Ctrl-C into a SystemError.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:
        warnings.warn(
            "There is no writable folder for compiled code, so each process compiles it again. "
            "Set NUMBA_CACHE_DIR to one.",
            stacklevel=1,
        )
        return numba.njit(**_OPTIONS, **options)(function)


def bare_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no array. It counts no references, and neither do its helpers."""
    return kernel(function, _nrt=False)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call, and that is merged into them."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
