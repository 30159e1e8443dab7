"""Registering one scan to another."""

from dataclasses import dataclass

import numpy as np

from sesamoid.compute import Progress, no_progress
from sesamoid.errors import InputError
from sesamoid.geometry import FloatArray, Grid, Image, Points, affine_of
from sesamoid.geometry.arrange import Arrangement
from sesamoid.geometry.filters import resize
from sesamoid.geometry.transform import Transform
from sesamoid.registration.deform import Moving, agreement, align, deform
from sesamoid.registration.level import Level, pyramid
from sesamoid.registration.similarity import local_contrast, normalised, self_similarity

_WEIGHT = 1.0
_FINEST_VOXELS = 1_500_000  # a level larger than this costs eight times the one before and adds little to a pair


@dataclass(frozen=True)
class Registration:
    """`transform` takes fixed points to moving ones, so its `warp` brings moving data onto the fixed grid."""

    transform: Transform


def describe(volume, grid):
    return local_contrast(volume, grid)


def _arranged(image: Image, channels: int, role: str) -> tuple[FloatArray, Grid]:
    if not np.isfinite(image.data).all() or np.ptp(image.channels[:channels]) == 0:
        raise InputError(f"the {role} scan is blank or holds values that are not numbers, so it cannot be registered.")
    arrangement = Arrangement.of(image.grid)
    return normalised(arrangement.view(image.channels[:channels])), arrangement.grid


def _centre_of_mass(volume: FloatArray, grid: Grid) -> Points:
    mass = np.maximum(volume.sum(axis=0), 0) + 1e-9
    profiles = [mass.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    return grid.to_world([np.average(np.arange(len(profile)), weights=profile) for profile in profiles])


def register(fixed: Image, moving: Image, *, progress: Progress = no_progress) -> Registration:
    """Match `moving` to `fixed`, linearly and then deformably. They may differ in contrast, grid and position."""
    channels = len(fixed.channels) if len(fixed.channels) == len(moving.channels) else 1
    volume, grid = _arranged(fixed, channels, "fixed")
    scan = Moving(*_arranged(moving, channels, "moving"), describe)
    levels = []
    for coarse in pyramid(grid):
        if coarse.size <= _FINEST_VOXELS or not levels:
            features = describe(resize(volume, coarse.shape), coarse)
            levels.append(Level(coarse, features, np.full_like(features, _WEIGHT)))

    def fit(linear: FloatArray) -> float:
        seen, features = scan.against(levels[0], Transform.affine(grid, linear))
        return agreement(seen, features) * float(np.sqrt(seen.weight.mean()))

    shifts = (
        0.0,
        scan.grid.centre_mm - grid.centre_mm,
        _centre_of_mass(scan.volume, scan.grid) - _centre_of_mass(volume, grid),
    )
    linear = align(levels[0], scan, max((affine_of(np.eye(3), shift) for shift in shifts), key=fit))
    transform = deform(levels, scan, Transform.affine(levels[-1].grid, linear), progress=progress)
    arrangement = Arrangement.of(fixed.grid)
    return Registration(Transform(fixed.grid, transform.linear, arrangement.restore_field(transform.field)))
