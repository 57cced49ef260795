"""Choosing smoothing parameters from the data."""
