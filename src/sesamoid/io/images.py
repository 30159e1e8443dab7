"""Scans and displacement fields in and out."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from sesamoid.errors import InputError, OutputError
from sesamoid.geometry import FloatArray, Grid, Image
from sesamoid.io.files import AnyPath, has_suffix, reading
from sesamoid.io.limits import require_size
from sesamoid.io.volume import LPS, Voxels, Warn, copy_voxels, no_warning, open_volume

# Of a voxel, at the corners: more than headers lose by rounding, and too little to change any voxel's nearest.
_ROUNDING = 0.25
_WRITERS: Mapping[str, str] = {".nii": "nifti", ".nii.gz": "nifti", ".nrrd": "nrrd", ".mha": "meta"}


def same_voxels(one: Grid, other: Grid) -> bool:
    """Return whether two grids differ only by rounding, or by how some program read the header of one."""
    if one.matches(other, tolerance=_ROUNDING):
        return True
    from sesamoid.io.nifti import other_readings

    pairs = ((one, other), (other, one))
    return any(a.matches(reading, tolerance=_ROUNDING) for a, b in pairs for reading in other_readings(b))


def read_grid(path: AnyPath) -> Grid:
    """Return where a file's voxels lie, from its header alone."""
    return open_volume(Path(path)).grid


def _fill_gaps(channel: FloatArray, warn: Warn) -> None:
    """Give voxels that are NaN or infinite the value of empty space."""
    if not np.isfinite([channel.min(), channel.max()]).all():
        known = np.isfinite(channel)
        fill = channel.min(where=known, initial=0)
        channel[~known] = fill
        warn(f"has {known.size - known.sum():,} NaN or infinite voxels, read as {fill:g}. Fill any in the anatomy.")


def read_image(path: AnyPath | Sequence[AnyPath], *, warn: Warn = no_warning) -> Image:
    """Return the scan in a file or a DICOM folder, or in several of them that are its channels."""
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else [Path(one) for one in path]
    if not paths:
        raise InputError("a scan needs at least one file, got none.")
    volumes = [open_volume(one, warn) for one in paths]
    grid, ends = volumes[0].grid, np.cumsum([volume.channels for volume in volumes]).tolist()
    for one, volume in zip(paths[1:], volumes[1:], strict=True):
        if not same_voxels(grid, volume.grid):
            raise InputError(
                f"{one}: has {volume.grid}, but {paths[0].name}, a channel of the same scan, has {grid}. "
                "Resample one onto the other, or rename them if they are separate scans."
            )
    with reading(paths[0]):
        require_size(grid.shape, ends[-1])
        channels = np.empty((ends[-1], *grid.shape), np.float32)
    for one, volume, end in zip(paths, volumes, ends, strict=True):
        with reading(one):
            for source, target in zip(volume.load(), channels[end - volume.channels : end], strict=True):
                copy_voxels(source, target)
    for channel in channels:
        _fill_gaps(channel, warn)
    return Image(np.moveaxis(channels, 0, 3), grid)


def write_array(data: Voxels, grid: Grid, path: Path) -> None:
    """Write (i, j, k) or (i, j, k, channel) in the format that the suffix names."""
    writer = next((name for suffix, name in _WRITERS.items() if has_suffix(path, suffix)), None)
    if writer is None:
        raise OutputError(f"{path}: the name gives no format. End it with one of {', '.join(_WRITERS)}.")
    import_module(f"sesamoid.io.{writer}").write(data, grid, path)


def write_image(image: Image, path: AnyPath) -> None:
    """Write a scan as .nii, .nii.gz, .nrrd or .mha."""
    write_array(image.data, image.grid, Path(path))


def write_field(displacement_mm: FloatArray, grid: Grid, path: AnyPath) -> None:
    """Write RAS vectors (i, j, k, 3), from each point of `grid` to its moving point, as ITK and ANTs read them."""
    from sesamoid.io import nifti

    if displacement_mm.shape != (*grid.shape, 3):
        raise InputError(f"a field of shape {displacement_mm.shape} does not fit a grid of shape {grid.shape}.")
    if not has_suffix(Path(path), ".nii", ".nii.gz"):
        raise OutputError(f"{path}: a displacement field is written as NIfTI. End the name with .nii.gz.")
    vectors = np.empty((*grid.shape, 1, 3), np.float32, order="F")
    for axis in range(3):
        np.multiply(displacement_mm[..., axis], float(LPS[axis, axis]), out=vectors[..., 0, axis])
    nifti.write(vectors, grid, Path(path), intent="vector")
