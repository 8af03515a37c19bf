"""Checks of arguments, with messages that name the cause and the remedy."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class UsageError(ValueError):
    """A command's arguments are wrong, and nothing has been run."""


def check_choice(what: str, value: Any, choices: Iterable[str]) -> None:
    """Refuse a name that is not among `choices`, and suggest the nearest."""
    choices = list(choices)
    if value in choices:
        return
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(value).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    raise ValueError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def check_number(name: str, value: Any, *, positive: bool = False, at_most: float = math.inf) -> None:
    """Refuse anything but a finite number from 0 (excluded if `positive`) to `at_most`."""
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not 0 <= float(value) <= at_most or (positive and value == 0):
        lower = "above 0" if positive else "of at least 0"
        upper = f" and at most {at_most:g}" if math.isfinite(at_most) else ""
        raise ValueError(f"{name} must be a finite number {lower}{upper}, not {value!r}.")
