"""Sizes of labels, and their fat from Dixon water and fat images."""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from sesamoid.compute import each
from sesamoid.errors import InputError
from sesamoid.geometry import BoolArray, FloatArray, Grid, Image, IntArray, LabelMap
from sesamoid.measure.rows import Measurement, Part
from sesamoid.measure.sides import right_sides
from sesamoid.measure.voxels import Upright, box_around, require_grid, voxels_by_label, within

# Spacings are stored rounded: an erosion this close to a voxel's depth must not hang on the last digit.
_TIE_MM = 1e-3


@dataclass(frozen=True)
class _Samples:
    """For each voxel of a label: its slice, whether it outlasts erosion, and its fat in percent or NaN."""

    slices: IntArray
    core: BoolArray | None
    fat_percent: FloatArray | None


def measure_labels(
    labels: LabelMap,
    *,
    water: Image | None = None,
    fat: Image | None = None,
    erode_mm: float = 0.0,
    per_slice: bool = False,
    regions: LabelMap | None = None,
) -> list[Measurement]:
    """Return each label's volume, length and largest cross-section, and with `water` and `fat` its fat fraction.

    A label is measured whole, on each side if it is on both limbs, and within each of `regions` that it meets.
    The fat fraction leaves out voxels within `erode_mm` of the label's edge; sizes never do. All inputs share a grid.
    """
    _check(labels, water, fat, erode_mm, regions)
    upright = Upright.of(labels.grid)
    data = upright.view(labels.data)
    voxels = voxels_by_label(data, data != 0)
    sides = right_sides(voxels, upright.grid)

    def measure(value: int) -> list[Measurement]:
        index = tuple(voxels[value].T)
        core = _deeper_than(erode_mm, voxels[value], upright.grid) if erode_mm else None
        percent = None
        if water and fat:
            percent = _fat_percent(upright.view(water.data)[index], upright.view(fat.data)[index], core)
        samples = _Samples(index[2], core, percent)
        owners, names = (upright.view(regions.data)[index], regions.names) if regions else (None, {})
        parts = Part(value, labels.names.get(value, "")).divided(len(index[2]), sides[value], owners, names)
        return [row for part, chosen in parts for row in _rows(part, samples, chosen, upright.grid, per_slice)]

    return [row for rows in each(measure, voxels) for row in rows]


def _check(labels: LabelMap, water: Image | None, fat: Image | None, erode_mm: float, regions: LabelMap | None) -> None:
    if (water is None) != (fat is None):
        raise InputError("a fat fraction needs both the water and the fat image. Give both or neither.")
    if not (isfinite(erode_mm) and erode_mm >= 0):
        raise InputError(f"erosion is a distance of 0 mm or more, got {erode_mm}.")
    for role, given in {"water image": water, "fat image": fat, "regions": regions}.items():
        if given:
            require_grid(labels.grid, given.grid, role)
            if given.data.ndim > 3:
                raise InputError(f"the {role} has {given.data.shape[3]} channels. Give just the one.")


def _deeper_than(depth_mm: float, voxels: IntArray, grid: Grid) -> BoolArray:
    """Return which voxels have their centre more than `depth_mm` from every voxel outside the label.

    Distances run to a voxel's faces, so 24 mm slices lose nothing to their neighbours below 12 mm. The edge of the
    field of view is no boundary.
    """
    from scipy import ndimage

    box = box_around(voxels, grid.shape, 1)
    squares, index = np.zeros(grid.crop(box).shape, np.float32), within(voxels, box)
    squares[index] = np.inf
    for axis, spacing_mm in enumerate(grid.spacing_mm):
        reach = min(int((depth_mm + _TIE_MM) / spacing_mm + 0.5), squares.shape[axis])
        gaps_mm = np.maximum(np.abs(np.arange(-reach, reach + 1)) - 0.5, 0) * spacing_mm
        costs = np.moveaxis(gaps_mm[:, None, None] ** 2, 0, axis)
        squares = ndimage.grey_erosion(squares, structure=-costs, mode="nearest")
    return np.asarray(np.sqrt(squares[index]) > depth_mm + _TIE_MM)


def _fat_percent(water: FloatArray, fat: FloatArray, core: BoolArray | None) -> FloatArray:
    """Return each voxel's fat fraction, and NaN where it is outside `core` or has no signal."""
    with np.errstate(invalid="ignore", divide="ignore"):
        total = water.astype(np.float64) + fat
        usable = np.isfinite(total) & (total > 0) & (True if core is None else core)
        return np.where(usable, np.clip(100 * (fat / total), 0, 100), np.nan)


def _rows(part: Part, samples: _Samples, chosen: BoolArray, grid: Grid, per_slice: bool) -> list[Measurement]:
    normal = np.cross(grid.affine[:3, 0], grid.affine[:3, 1])
    pixel_mm2, voxel_ml = float(np.linalg.norm(normal)), grid.voxel_mm3 / 1000
    counts = np.bincount(samples.slices[chosen], minlength=grid.shape[2])
    numbers = np.flatnonzero(counts).tolist()
    whole = {
        "volume": counts.sum() * voxel_ml,
        "length": (numbers[-1] - numbers[0] + 1) * grid.voxel_mm3 / pixel_mm2,
        "largest_cross_section": counts.max() * pixel_mm2,
    }
    centres = np.arange(grid.shape[2])[:, None] * grid.affine[:3, 2] + grid.affine[:3, 3]
    across = normal * np.sign(normal @ grid.affine[:3, 2]) / pixel_mm2
    slices = {"slice_position": centres @ across, "slice_area": counts * pixel_mm2}
    if samples.core is not None:
        whole["eroded_volume"] = np.count_nonzero(samples.core & chosen) * voxel_ml
    if samples.fat_percent is not None:
        usable = chosen & ~np.isnan(samples.fat_percent)
        totals = np.bincount(samples.slices[usable], samples.fat_percent[usable], grid.shape[2])
        used = np.bincount(samples.slices[usable], minlength=grid.shape[2])
        with np.errstate(invalid="ignore"):
            whole["fat_fraction"], slices["slice_fat_fraction"] = totals.sum() / used.sum(), totals / used
        whole["contractile_volume"] = whole["volume"] * (1 - whole["fat_fraction"] / 100)
    rows = part.rows(whole)
    for number in numbers if per_slice else ():
        rows += part.rows({measure: values[number] for measure, values in slices.items()}, number)
    return rows
