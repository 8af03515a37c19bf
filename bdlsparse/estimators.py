"""One call from a table to a posterior, with nothing to tune."""

from .tables.model.fitting import fit_posterior
from .tables.model.scikit_learn import SparseBayesClassifier, SparseBayesRegressor

__all__ = ["SparseBayesClassifier", "SparseBayesRegressor", "fit_posterior"]
