"""Writing an ensemble as one file that predicts from raw numbers without this package."""
