"""Grids, images, label maps and transforms, in RAS millimetres."""

from sesamoid.geometry.grid import Grid, affine_of, apply
from sesamoid.geometry.image import Image, LabelMap, Landmarks
from sesamoid.geometry.resample import resample, resample_labels
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.types import BoolArray, FloatArray, IntArray, Matrix, Points

__all__ = [
    "BoolArray",
    "FloatArray",
    "Grid",
    "Image",
    "IntArray",
    "LabelMap",
    "Landmarks",
    "Matrix",
    "Points",
    "Transform",
    "affine_of",
    "apply",
    "resample",
    "resample_labels",
]
