"""Similarity measures, linear alignment and the discrete B-spline search."""

from sesamoid.registration.pair import Registration, register

__all__ = ["Registration", "register"]
