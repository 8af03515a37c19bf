"""HMC and MCLMC, a file each. They take every gradient on all the training data."""
