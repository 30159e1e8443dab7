"""Tree ensembles kept as plain arrays: grown by scikit-learn and LightGBM, run by compiled kernels."""

from sesamoid.forest.boosted import BoostedTrees
from sesamoid.forest.randomized import Tree

__all__ = ["BoostedTrees", "Tree"]
