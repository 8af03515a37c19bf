"""The layer through which notebooks ask for runs: each is computed once, in parallel, and cached."""

from . import experiments, measures
from .execution.scheduling import DivergenceWarning
from .lookup import cifar_on_record, on_record
from .methods import MaskMethod
from .parameters import as_list, as_number, as_sparsities, check_parameters
from .profiles import CIFAR, Profile, default_profile, get_profile
from .provenance import code_version, hardware
from .records import offer, recorded_table
from .reference import Reference, reference_posterior
from .runs import Run
from .study import Study
from .summaries import summary
from .tuning import search

__all__ = [
    "CIFAR",
    "DivergenceWarning",
    "MaskMethod",
    "Profile",
    "Reference",
    "Run",
    "Study",
    "as_list",
    "as_number",
    "as_sparsities",
    "check_parameters",
    "cifar_on_record",
    "code_version",
    "default_profile",
    "experiments",
    "get_profile",
    "hardware",
    "measures",
    "offer",
    "on_record",
    "recorded_table",
    "reference_posterior",
    "search",
    "summary",
]
