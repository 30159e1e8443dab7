"""Numbers from label maps: agreement, volume, fat fraction and cartilage thickness."""

from sesamoid.measure.overlap import Overlap, compare, dice

__all__ = ["Overlap", "compare", "dice"]
