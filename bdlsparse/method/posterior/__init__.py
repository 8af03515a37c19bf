"""Samples, their ensembles and predictions, and beside them their files."""
