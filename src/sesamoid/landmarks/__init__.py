"""Finding an anatomy in any pose: landmark detectors, a shape prior, and the matching that joins them."""

from sesamoid.landmarks.matching import match
from sesamoid.landmarks.prior import ShapePrior

__all__ = ["ShapePrior", "match"]
