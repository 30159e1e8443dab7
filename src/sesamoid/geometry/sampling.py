"""Reading volumes between their voxels.

A volume is a C-ordered array (channel, i, j, k). Output voxel v reads position `matrix @ (v + field[:, v])`, so a field
is in output voxels. Positions beyond the volume read its nearest edge.
"""

import numpy as np

from sesamoid.compute import inline, kernel, split
from sesamoid.geometry.types import BoolArray, FloatArray, IntArray, Matrix, Points

NO_FIELD = np.zeros((3, 0, 0, 0), np.float32)


def as_volume(array: FloatArray | IntArray | BoolArray) -> FloatArray:
    """Return an array in the one layout that kernels are compiled for."""
    array = np.ascontiguousarray(array, np.float32)
    return array if array.flags.writeable else array.copy()


@inline
def locate_row(matrix: FloatArray, field: FloatArray, i: int, j: int, positions: FloatArray) -> None:
    """Fill `positions` (3, k) for one row of the output."""
    for axis in range(3):
        a, b, c = matrix[axis, 0], matrix[axis, 1], matrix[axis, 2]
        start = a * np.float32(i) + b * np.float32(j) + matrix[axis, 3]
        for k in range(positions.shape[1]):
            positions[axis, k] = start + c * np.float32(k)
        if field.size:
            for k in range(positions.shape[1]):
                positions[axis, k] += a * field[0, i, j, k] + b * field[1, i, j, k] + c * field[2, i, j, k]


@kernel
def find_cells(positions: FloatArray, shape: tuple[int, int, int], cells: IntArray) -> tuple[int, int, int]:
    """Find each position's first corner as a flat index, leave the fractions in its place, and return the strides."""
    cells[:] = 0
    for axis in range(3):
        size = shape[axis]
        end, last_cell = np.float32(size - 1), np.int32(max(size - 2, 0))
        for k in range(positions.shape[1]):
            position = min(max(np.float32(0), positions[axis, k]), end)
            cell = min(max(np.int32(position), np.int32(0)), last_cell)
            positions[axis, k] = position - np.float32(cell)
            cells[k] = cells[k] * size + cell
    return shape[1] * shape[2] * (shape[0] > 1), shape[2] * (shape[1] > 1), int(shape[2] > 1)


@kernel
def blend(flat: FloatArray, cells: IntArray, strides: tuple[int, int, int], at: FloatArray, out: FloatArray) -> None:
    """Interpolate a flattened volume within the cells, and at the fractions, that `find_cells` gave."""
    di, dj, dk = np.uint64(strides[0]), np.uint64(strides[1]), np.uint64(strides[2])
    for k in range(len(out)):
        cell, x, y, z = np.uint64(cells[k]), at[0, k], at[1, k], at[2, k]
        a = flat[cell] + z * (flat[cell + dk] - flat[cell])
        b = flat[cell + dj] + z * (flat[cell + dj + dk] - flat[cell + dj])
        cell += di
        c = flat[cell] + z * (flat[cell + dk] - flat[cell])
        d = flat[cell + dj] + z * (flat[cell + dj + dk] - flat[cell + dj])
        a, c = a + y * (b - a), c + y * (d - c)
        out[k] = a + x * (c - a)


@kernel
def _sample(start: int, stop: int, volume: FloatArray, matrix: FloatArray, field: FloatArray, out: FloatArray) -> None:
    flat = volume.reshape(len(volume), -1)
    positions, cells = np.empty((3, out.shape[3]), np.float32), np.empty(out.shape[3], np.int64)
    for i in range(start, stop):
        for j in range(out.shape[2]):
            locate_row(matrix, field, i, j, positions)
            strides = find_cells(positions, volume.shape[1:], cells)
            for channel in range(len(volume)):
                blend(flat[channel], cells, strides, positions, out[channel, i, j])


@kernel
def _inside(start: int, stop: int, shape: FloatArray, matrix: FloatArray, field: FloatArray, out: BoolArray) -> None:
    positions = np.empty((3, out.shape[2]), np.float32)
    for i in range(start, stop):
        for j in range(out.shape[1]):
            locate_row(matrix, field, i, j, positions)
            for axis in range(3):
                end = shape[axis] - np.float32(0.5)
                for k in range(out.shape[2]):
                    out[i, j, k] &= (positions[axis, k] >= np.float32(-0.5)) & (positions[axis, k] <= end)


@kernel
def _vote(start: int, stop: int, labels: IntArray, matrix: FloatArray, field: FloatArray, out: IntArray) -> None:
    flat = labels.reshape(-1)
    at, cells = np.empty((3, out.shape[2]), np.float32), np.empty(out.shape[2], np.int64)
    values, weights = np.empty(8, labels.dtype), np.empty(8, np.float32)
    for i in range(start, stop):
        for j in range(out.shape[1]):
            locate_row(matrix, field, i, j, at)
            di, dj, dk = find_cells(at, labels.shape, cells)
            for k in range(out.shape[2]):
                mixed = False
                for corner in range(8):
                    values[corner] = flat[cells[k] + di * (corner >> 2) + dj * (corner >> 1 & 1) + dk * (corner & 1)]
                    mixed |= values[corner] != values[0]
                out[i, j, k] = values[0]
                if not mixed:
                    continue
                for corner in range(8):
                    x, y, z = at[0, k], at[1, k], at[2, k]
                    weights[corner] = (x if corner & 4 else 1 - x) * (y if corner & 2 else 1 - y)
                    weights[corner] *= z if corner & 1 else 1 - z
                best = np.float32(0)
                for corner in range(8):
                    share = np.float32(0)
                    for other in range(8):
                        share += weights[other] * np.float32(values[other] == values[corner])
                    if share > best:
                        best, out[i, j, k] = share, values[corner]


def _mapping(matrix: Matrix, field: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    return as_volume(matrix), NO_FIELD if field is None else as_volume(field)


def sample(volume: FloatArray, shape: tuple[int, ...], matrix: Matrix, field: FloatArray | None = None) -> FloatArray:
    """Return every channel, interpolated linearly, shaped (channel, *shape)."""
    out = np.empty((len(volume), *shape), np.float32)
    split(_sample, shape[0], as_volume(volume), *_mapping(matrix, field), out, work=out.size)
    return out


def sample_labels(
    labels: IntArray, shape: tuple[int, ...], matrix: Matrix, field: FloatArray | None = None
) -> IntArray:
    """Return at each position the label with the largest share of the linear weights: smoother than the nearest."""
    compiled_type = np.uint16 if labels.dtype in (np.uint8, np.uint16) else np.int64
    out = np.empty(shape, compiled_type)
    split(_vote, shape[0], np.require(labels, compiled_type, ["C", "W"]), *_mapping(matrix, field), out, work=out.size)
    return out.astype(labels.dtype, copy=False)


def inside(
    source_shape: tuple[int, ...], shape: tuple[int, ...], matrix: Matrix, field: FloatArray | None = None
) -> BoolArray:
    """Return where the output reads within a volume of `source_shape`."""
    out = np.ones(shape, np.bool_)
    split(_inside, shape[0], np.array(source_shape, np.float32), *_mapping(matrix, field), out, work=out.size)
    return out


def sample_points(volume: FloatArray, indices: Points) -> FloatArray:
    """Return every channel at fractional `indices` (..., 3), shaped (channel, ...)."""
    volume, positions = as_volume(volume), np.array(indices.reshape(-1, 3).T, np.float32, order="C")
    cells, out = np.empty(positions.shape[1], np.int64), np.empty((len(volume), positions.shape[1]), np.float32)
    strides = find_cells(positions, volume.shape[1:], cells)
    for channel, values in zip(volume, out, strict=True):
        blend(channel.reshape(-1), cells, strides, positions, values)
    return out.reshape(len(volume), *indices.shape[:-1])
