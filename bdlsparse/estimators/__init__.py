"""One call from a table to a posterior, with the network, prior and sampler chosen by the data's size."""

from .fitting import fit_posterior
from .scikit_learn import SparseBayesClassifier, SparseBayesRegressor

__all__ = ["SparseBayesClassifier", "SparseBayesRegressor", "fit_posterior"]
