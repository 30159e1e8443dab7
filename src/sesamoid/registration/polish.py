"""Continuous Gauss-Newton steps on the same cost, for what whole voxels and a control grid cannot reach."""

import numpy as np

from sesamoid.compute import kernel, split
from sesamoid.geometry import FloatArray
from sesamoid.geometry.filters import blur, resize
from sesamoid.geometry.sampling import sample
from sesamoid.geometry.transform import compose_fields, node_grid, resize_field
from sesamoid.registration.level import CAP, Level
from sesamoid.registration.similarity import in_voxels

_FLUID_VOXELS = 2.0  # sigma of the window that each step is estimated in
_WIDEST = 2.0  # times that, within thick slices
_ELASTIC_NODES = 0.5  # sigma that smooths the level's whole field after each step
_DAMPING = 0.3  # share of the mean stiffness added everywhere, so that weak edges move little
_GAIN = 2.0  # one stiffness stands for three directions, so plain steps fall short
_MOMENTUM = 0.5
_LONGEST_STEP_NODES = 0.4


@kernel
def _forces(
    start: int, stop: int, mean: FloatArray, weight: FloatArray, moving: FloatArray, scale: FloatArray, out: FloatArray
) -> None:
    """Add to `out` (4, i, j, k) the cost's downhill direction and its stiffness, with outliers weighted down."""
    _, size_i, size_j, size_k = mean.shape
    scale_i, scale_j, scale_k = scale[0], scale[1], scale[2]
    gi, gj, gk = np.empty(size_k, np.float32), np.empty(size_k, np.float32), np.zeros(size_k, np.float32)
    pull, firm = np.empty(size_k, np.float32), np.empty(size_k, np.float32)
    for i in range(start, stop):
        for j in range(size_j):
            for c in range(len(mean)):
                row, expected, trust = moving[c, i, j], mean[c, i, j], weight[c, i, j]
                below, above = moving[c, max(i - 1, 0), j], moving[c, min(i + 1, size_i - 1), j]
                behind, ahead = moving[c, i, max(j - 1, 0)], moving[c, i, min(j + 1, size_j - 1)]
                for k in range(size_k):
                    gi[k], gj[k] = scale_i * (above[k] - below[k]), scale_j * (ahead[k] - behind[k])
                for k in range(size_k - 2):
                    gk[k + 1] = scale_k * (row[k + 2] - row[k])
                for k in range(size_k):
                    gap = expected[k] - row[k]
                    firm[k] = trust[k] / (np.float32(1) + trust[k] * gap * gap * np.float32(2 / CAP))
                    pull[k] = firm[k] * gap
                fi, fj, fk, stiffness = out[0, i, j], out[1, i, j], out[2, i, j], out[3, i, j]
                for k in range(size_k):
                    fi[k] += pull[k] * gi[k]
                    fj[k] += pull[k] * gj[k]
                for k in range(size_k):
                    fk[k] += pull[k] * gk[k]
                    stiffness[k] += firm[k] * (gi[k] * gi[k] + gj[k] * gj[k] + gk[k] * gk[k])


def displaced(moving: FloatArray, field: FloatArray) -> FloatArray:
    """Return a volume read through a field over the same box."""
    return sample(moving, moving.shape[1:], np.eye(4), resize_field(field, moving.shape[1:]))


def polish(level: Level, moving: FloatArray, field: FloatArray, iterations: int) -> FloatArray:
    """Return `field`, on the level's nodes, after some steps downhill."""
    grid, nodes = level.grid, node_grid(level.grid)
    scale = (0.5 / grid.spacing_mm).astype(np.float32)
    to_nodes = (_GAIN / nodes.spacing_mm).astype(np.float32)[:, None, None, None]
    # Between thick slices a window finds fewer voxels, so it widens within them to hold as many.
    window = in_voxels(grid, _FLUID_VOXELS * np.sqrt(min(grid.spacing_mm.max() / grid.spacing_mm.min(), _WIDEST**2)))
    step = np.zeros_like(field)
    for _ in range(iterations):
        forces = np.zeros((4, *grid.shape), np.float32)
        split(
            _forces, grid.shape[0], level.mean, level.weight, displaced(moving, field), scale, forces, work=moving.size
        )
        forces = resize(forces, nodes.shape, window)
        step *= _MOMENTUM
        step += forces[:3] * to_nodes / (forces[3] + (_DAMPING * forces[3].mean() + np.float32(1e-20)))
        np.clip(step, -_LONGEST_STEP_NODES, _LONGEST_STEP_NODES, out=step)
        field = blur(compose_fields(step, field), in_voxels(nodes, _ELASTIC_NODES))
    return field
