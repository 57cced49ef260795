"""Additive models: terms, families, and the choice of many λ."""
