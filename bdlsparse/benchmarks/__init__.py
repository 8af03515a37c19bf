"""Timings, and the baselines that they are against."""
