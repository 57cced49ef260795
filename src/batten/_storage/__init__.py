"""Saving fits to files, and checking files before they are used."""
