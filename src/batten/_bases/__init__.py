"""Bases: the functions whose combinations a model can fit."""
