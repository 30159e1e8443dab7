"""Solvers for Markov random fields. They know nothing of images."""

from sesamoid.mrf.factors import Solution, solve_factors
from sesamoid.mrf.pairwise import PairwiseSolution, solve_pairwise

__all__ = ["PairwiseSolution", "Solution", "solve_factors", "solve_pairwise"]
