"""The layer through which notebooks ask for runs: each is computed once, in parallel, and cached."""

from .execution.scheduling import DivergenceWarning
from .lookup import on_record
from .methods import MaskMethod
from .parameters import as_list, as_number, check_parameters
from .profiles import CIFAR, Profile, default_profile, get_profile
from .records import offer, recorded_table
from .runs import Run
from .study import Study

__all__ = [
    "CIFAR",
    "DivergenceWarning",
    "MaskMethod",
    "Profile",
    "Run",
    "Study",
    "as_list",
    "as_number",
    "check_parameters",
    "default_profile",
    "get_profile",
    "offer",
    "on_record",
    "recorded_table",
]
