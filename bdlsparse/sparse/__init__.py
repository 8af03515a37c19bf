"""The fast path: it recognises a model, lays its active weights out, and calls the kernels."""
