"""Readers of a user's tables, arrays and images, and their preprocessing."""
