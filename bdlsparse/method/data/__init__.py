"""Data held as tensors, and the paper's data sets."""
