"""Volumes as tables (row, channel), with empty rows between their lines, so that a neighbour is a fixed step away."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sesamoid.compute import split
from sesamoid.network.tile import ROWS

Array = NDArray[np.float32]
Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Layout:
    """`rows` (i, j, k) gives each voxel's row. `filled` is 1 for those rows; the first and last `margin` are never."""

    rows: Indices
    filled: Array
    margin: int

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Layout:
        line = shape[2] + 1
        plane = (shape[1] + 1) * line
        margin = plane + line + 1
        i, j, k = np.indices(shape, sparse=True)
        rows = margin + i * plane + j * line + k
        filled = np.zeros(-(-shape[0] * plane // ROWS) * ROWS + 2 * margin, np.float32)
        filled[rows] = 1
        return cls(rows, filled, margin)

    def starts(self, taps: tuple[int, ...]) -> Indices:
        """Return the step in rows to the start of each of a kernel's runs along k."""
        line = self.rows.shape[2] + 1
        i, j = np.indices(taps[:2]).reshape(2, -1)
        return np.asarray(((i - taps[0] // 2) * (self.rows.shape[1] + 1) + j - taps[1] // 2) * line - taps[2] // 2)

    def zeros(self, channels: int) -> Array:
        return np.zeros((len(self.filled), channels), np.float32)

    def volume(self, table: Array) -> Array:
        """Return a view of a table as (i, j, k, channel)."""
        i, j, k = self.rows.shape
        return table[self.margin : self.margin + i * (j + 1) * (k + 1)].reshape(i, j + 1, k + 1, -1)[:, :j, :k]


@dataclass(frozen=True, eq=False)
class Folding:
    """Regroups each block of a fine layout's voxels as the channels of one voxel of the `coarse` layout, and back."""

    coarse: Layout
    down: Indices
    up: Indices

    @classmethod
    def of(cls, fine: Layout, stride: tuple[int, ...]) -> Folding:
        (i, j, k), (a, b, c) = fine.rows.shape, stride
        coarse = Layout.of((i // a, j // b, k // c))
        blocks = fine.rows.reshape(i // a, a, j // b, b, k // c, c).transpose(0, 2, 4, 1, 3, 5)
        down, up = np.zeros((len(coarse.filled), a * b * c), np.int64), np.zeros(len(fine.filled), np.int64)
        down[coarse.rows] = blocks.reshape(*coarse.rows.shape, -1)
        up[down.ravel()] = np.arange(down.size)
        up[0] = 0  # every empty row reads row 0, which is empty too
        return cls(coarse, down, up)

    def fold(self, table: Array) -> Array:
        return _rows_of(table, self.down.ravel()).reshape(len(self.down), -1)

    def unfold(self, table: Array) -> Array:
        return _rows_of(table.reshape(self.down.size, -1), self.up)


def _rows_of(table: Array, rows: Indices) -> Array:
    out = np.empty((len(rows), table.shape[1]), np.float32)
    split(lambda a, b: table.take(rows[a:b], axis=0, out=out[a:b], mode="clip"), len(rows), work=out.size)
    return out
