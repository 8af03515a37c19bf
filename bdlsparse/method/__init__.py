"""The method: SGHMC in a sparse network. Read it in this order.

- `models.py` has the paper's two networks, and `masks.py` and `pruning.py` make masks for them.
- `samplers/sghmc.py` has one step of SGHMC, and `training/` repeats such steps in a mask.
- `posterior/` keeps the samples as a `Chain`, and predicts with an `Ensemble` of chains.
- `metrics.py` scores predictions, and `diagnostics.py` judges how well chains mix.

`full_batch/` has the two slower samplers that we check SGHMC against, and `data/` the paper's data sets.
`backends/` only makes all this fast, so you can skip it.
"""
