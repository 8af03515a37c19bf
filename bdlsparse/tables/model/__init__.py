"""The one model and sampler for tables of every size, and the scikit-learn estimators around them."""
