"""Randomized trees kept as plain arrays: grown by scikit-learn, run by a compiled kernel."""

from sesamoid.forest.randomized import Tree

__all__ = ["Tree"]
