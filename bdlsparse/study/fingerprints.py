"""A name for a user's code that changes when the code does, so that an edit never meets a stale cache."""

import dataclasses
import functools
import inspect
import pickle
import sys
from collections.abc import Mapping
from numbers import Number
from types import CodeType
from typing import Any

import joblib
import numpy as np
import torch

from .methods import MaskMethod


def fingerprint(code: Any) -> str:
    """It covers a function or class, the values that it reads, and what it calls in its own module."""
    return joblib.hash(repr(_hashable(code, set())))[:8]


def _hashable(value: Any, seen: set[int]) -> Any:
    if value is None or isinstance(value, Number | str | bytes):
        return value
    if isinstance(value, torch.Tensor):
        return joblib.hash(value.detach().cpu().double().numpy())
    if isinstance(value, np.ndarray):
        return joblib.hash(value)
    if isinstance(value, set | frozenset):
        return sorted(repr(_hashable(entry, seen)) for entry in value)
    if isinstance(value, list | tuple):
        return [_hashable(entry, seen) for entry in value]
    if isinstance(value, Mapping):
        return [(str(key), _hashable(entry, seen)) for key, entry in value.items()]
    if isinstance(
        value, CodeType
    ):  # without the file and the lines, which differ from one kernel to the next
        return value.co_code, value.co_names, _hashable(value.co_consts, seen)
    if id(value) in seen:
        return None
    return _hashable(_parts(value), seen | {id(value)})


def _parts(value: Any) -> Any:
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget
    if inspect.isfunction(value):
        value = inspect.unwrap(value)
        read = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        for name, other in read.items():
            if inspect.isroutine(other) or inspect.isclass(other):
                read[name] = other if other.__module__ == value.__module__ else other.__name__
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, read
    if inspect.isclass(value):
        package = value.__module__.partition(".")[0]
        if package in (*sys.stdlib_module_names, "bdlsparse", "numpy", "pandas", "torch"):
            return value.__qualname__
        members = vars(value).items()
        return value.__bases__, {
            name: part for name, part in members if name[:2] != "__" or name == "__call__"
        }
    if isinstance(value, torch.nn.Module):
        return type(value), repr(value), value.state_dict()
    if isinstance(value, MaskMethod):  # an option that is not used leaves the names of stored runs alone
        return MaskMethod, {name: part for name, part in vars(value).items() if part or name != "rewire"}
    if callable(value) or dataclasses.is_dataclass(value):
        return type(value), getattr(value, "__dict__", None)
    if inspect.ismodule(value):
        return value.__name__
    if hasattr(type(value), "sghmc"):  # a study, whose folder and workers change no result
        return value.data, value.profile, value.seed
    try:
        return type(value), joblib.hash(value)
    except (pickle.PicklingError, TypeError, AttributeError):  # such as a lock or an open file
        return type(value), getattr(value, "__dict__", None)


def _names(code: CodeType) -> list[str]:
    inner = (name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const))
    return [*code.co_names, *inner]
