"""Rotation matrices, shaped (..., 3, 3)."""

import numpy as np
from numpy.typing import ArrayLike

from sesamoid.geometry.types import FloatArray

MIRROR = np.diag([-1.0, 1.0, 1.0])
"""Swaps the patient's left and right."""


def rotation(vectors: ArrayLike) -> FloatArray:
    """Return the turns about each vector (..., 3) by its length in radians (Rodrigues' formula)."""
    vectors = np.asarray(vectors, float)
    angle = np.linalg.norm(vectors, axis=-1)[..., None, None]
    cross = np.cross(np.eye(3), vectors[..., None, :])
    return np.asarray(
        np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * cross @ cross
    )


def all_rotations(count: int) -> FloatArray:
    """Return `count` rotations spread evenly over all there are (super-Fibonacci spirals, Alexa 2022)."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    alpha, beta = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    axes = np.c_[inner * np.sin(alpha), inner * np.cos(alpha), outer * np.sin(beta)]
    angles = 2 * np.arccos(outer * np.cos(beta))
    return rotation(axes * (angles / np.linalg.norm(axes, axis=1))[:, None])


def nearest_rotation(linear: FloatArray) -> FloatArray:
    """Return the orthogonal matrix nearest to `linear`; it mirrors if that does."""
    left, _, right = np.linalg.svd(linear)
    return np.asarray(left @ right)


def angle_between(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the angle in radians of the turn from one rotation to another."""
    return np.asarray(np.arccos(np.clip((np.einsum("...ij,...ij->...", a, b) - 1) / 2, -1, 1)))
