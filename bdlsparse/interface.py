"""The names of `bdlsparse` itself, which loads them on first use."""

from .method.data.split import Data, Split
from .method.data.target import Target
from .method.data.warnings_and_limits import DataWarning
from .method.diagnostics import acf, ess, rhat
from .method.full_batch.hmc import sample_hmc
from .method.full_batch.mclmc import sample_mclmc
from .method.masks import (
    EmptyLayerWarning,
    erdos_renyi_mask,
    layer_sparsities,
    magnitude_mask,
    mask_sparsity,
    random_global_mask,
    random_layerwise_mask,
    take_pruning_mask,
)
from .method.metrics import accuracy, brier, ece, inll, nll, reliability
from .method.models import MLP, MLP200, ResNet20
from .method.posterior.chain import Chain
from .method.posterior.diagnosis import Diagnosis
from .method.posterior.ensemble import Ensemble
from .method.posterior.predictive import Predictive, coverage, interval_score, log_likelihood, rmse
from .method.posterior.tensor_files import FileFormatError
from .method.posterior.uncertainty import Uncertainty
from .method.pruning import iterative_pruning
from .method.regrowth import Regrowth, regrown_mask
from .method.samplers.optimizer import SGHMC
from .method.training import sample, sample_sghmc, sample_sgld, train_sgd
from .method.training.trajectory import DivergenceError
from .tables.reading.loading import load_data

__all__ = [
    "MLP",
    "MLP200",
    "SGHMC",
    "Chain",
    "Data",
    "DataWarning",
    "Diagnosis",
    "DivergenceError",
    "EmptyLayerWarning",
    "Ensemble",
    "FileFormatError",
    "Predictive",
    "Regrowth",
    "ResNet20",
    "Split",
    "Target",
    "Uncertainty",
    "accuracy",
    "acf",
    "brier",
    "coverage",
    "ece",
    "erdos_renyi_mask",
    "ess",
    "inll",
    "interval_score",
    "iterative_pruning",
    "layer_sparsities",
    "load_data",
    "log_likelihood",
    "magnitude_mask",
    "mask_sparsity",
    "nll",
    "random_global_mask",
    "random_layerwise_mask",
    "regrown_mask",
    "reliability",
    "rhat",
    "rmse",
    "sample",
    "sample_hmc",
    "sample_mclmc",
    "sample_sghmc",
    "sample_sgld",
    "take_pruning_mask",
    "train_sgd",
]
