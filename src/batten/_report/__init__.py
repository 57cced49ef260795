"""Bands, summaries and plots."""
