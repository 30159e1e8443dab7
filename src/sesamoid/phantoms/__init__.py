"""Simulated knees and calves, whose labels and boundary points are known exactly."""

from sesamoid.phantoms.calves import calf
from sesamoid.phantoms.knees import knee
from sesamoid.phantoms.phantom import Phantom

__all__ = ["Phantom", "calf", "knee"]
