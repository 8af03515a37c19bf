"""Timings of the package against its baselines, in turns and on one core."""
