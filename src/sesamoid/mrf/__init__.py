"""Solvers for Markov random fields. They know nothing of images."""

from sesamoid.mrf.pairwise import PairwiseSolution, solve_pairwise

__all__ = ["PairwiseSolution", "solve_pairwise"]
