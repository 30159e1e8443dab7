"""One step of deformable matching as a labelling problem (Glocker et al. 2007)."""

from itertools import product

import numpy as np

from sesamoid.compute import each, kernel
from sesamoid.geometry import FloatArray, IntArray
from sesamoid.geometry.transform import node_grid
from sesamoid.mrf import solve_pairwise
from sesamoid.registration.bspline import ControlGrid
from sesamoid.registration.level import CAP, Level
from sesamoid.registration.similarity import in_voxels

_CONTROL_VOXELS = 5.0  # between control points
_SAFE_SHARE = 0.4  # a cubic B-spline cannot fold while no point moves further than this share of their spacing
_SMOOTHNESS = 0.3  # cost of neighbours that differ by one voxel, against a typical point's range of data costs
_TRUNCATION_VOXELS = 4.0
_INERTIA = 0.01  # cost of moving by one voxel, so that featureless regions stay
_CHUNK = 1 << 20  # costs held at once: about a cache's worth
_BLOCK = 2048


@kernel
def _shifted_costs(
    mean: FloatArray, weight: FloatArray, moving: FloatArray, shifts: IntArray, margin: int, out: FloatArray
) -> None:
    """Add to `out` (shift, voxel) the cost of reading `moving` (channel, voxel) further along memory."""
    end = mean.shape[1] - margin
    for low in range(margin, end, _BLOCK):
        high = min(low + _BLOCK, end)
        for channel in range(len(mean)):
            expected, trust = mean[channel, low:high], weight[channel, low:high]
            for label in range(len(shifts)):
                seen, cost = moving[channel, low + shifts[label] : high + shifts[label]], out[label, low:high]
                for n in range(len(cost)):
                    cost[n] += min(trust[n] * (seen[n] - expected[n]) ** 2, np.float32(CAP))


def data_costs(level: Level, moving: FloatArray, controls: ControlGrid, displacements: IntArray) -> FloatArray:
    """Return the cost (point, label) of moving each control point's neighbourhood by whole voxels."""
    pad = tuple(np.abs(displacements).max(axis=0).tolist())
    widths = [(0, 0), *((width, width) for width in pad)]
    padded = np.pad(level.mean, widths), np.pad(level.weight, widths), np.pad(moving, widths, mode="edge")
    shape = padded[0].shape[1:]
    mean, weight, seen = (array.reshape(len(array), -1) for array in padded)
    strides = np.array([shape[1] * shape[2], shape[2], 1])

    def project(shifts: IntArray) -> FloatArray:
        costs = np.zeros((len(shifts), mean.shape[1]), np.float32)
        _shifted_costs(mean, weight, seen, shifts, int(strides @ pad), costs)
        return controls.project(costs.reshape(-1, *shape), pad)

    shifts, count = displacements @ strides, max(_CHUNK // mean.shape[1], 3)
    chunks = each(project, [shifts[start : start + count] for start in range(0, len(shifts), count)])
    return np.ascontiguousarray(np.concatenate(chunks).reshape(len(shifts), -1).T)


def search(level: Level, moving: FloatArray, reach: int) -> FloatArray:
    """Return the B-spline field, on the level's nodes, that best moves each point by up to `reach` voxels."""
    grid = level.grid
    steps = np.maximum(in_voxels(grid, _CONTROL_VOXELS), 1).round(2)
    controls = ControlGrid(grid.shape, tuple(steps.tolist()))
    reaches = np.minimum(reach, np.floor(_SAFE_SHARE * steps + 0.2)).astype(int)
    displacements = np.array(sorted(product(*(range(-r, r + 1) for r in reaches)), key=np.linalg.norm))
    vectors = displacements / in_voxels(grid, 1)
    unary = data_costs(level, moving, controls, displacements)
    unary -= unary.min(axis=1, keepdims=True)
    unary *= reach / max(unary.mean(), 1e-12)
    unary += _INERTIA * np.linalg.norm(vectors, axis=1)
    distance = _SMOOTHNESS * np.minimum(np.linalg.norm(vectors[:, None] - vectors, axis=2), _TRUNCATION_VOXELS)
    labels = solve_pairwise(unary, controls.edges(), distance, max_cycles=1).labels
    moves = np.clip(displacements[labels], -_SAFE_SHARE * steps, _SAFE_SHARE * steps)
    shape = node_grid(grid).shape
    return controls.interpolate((moves * np.divide(shape, grid.shape)).T.reshape(3, *controls.shape), shape)
