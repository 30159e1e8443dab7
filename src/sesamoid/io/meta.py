"""MetaImage (.mha, and .mhd beside its data), through SimpleITK."""

import re
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from sesamoid.errors import InputError, OutputError
from sesamoid.geometry import Grid, affine_of
from sesamoid.io.files import atomic
from sesamoid.io.volume import LPS, Volume, Voxels, Warn

_HEADER_BYTES = 2**20


def _header_end(path: Path) -> re.Match[bytes]:
    """Return the header's last line, which says where the voxels are."""
    with path.open("rb") as file:
        last = re.search(rb"ElementDataFile\s*=\s*(\S.*?)\s*?\n", file.read(_HEADER_BYTES) + b"\n")
    if last is None:
        raise EOFError
    return last


def _require_data(path: Path, last: re.Match[bytes], reader: sitk.ImageFileReader) -> None:
    """Refuse voxels that are missing or cut short, about which ITK would print its own complaints."""
    if last[1].startswith(b"LIST") or b"%" in last[1]:
        return
    head = last.string[: last.end()]
    local = last[1].upper() == b"LOCAL"
    held = path.stat().st_size - last.end() if local else (path.parent / last[1].decode()).stat().st_size
    if re.search(rb"CompressedData\s*=\s*[Tt]", head):
        stated = re.search(rb"CompressedDataSize\s*=\s*(\d+)", head)
        needed = int(stated[1]) if stated else 1
    else:
        voxel = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent() * reader.GetNumberOfComponents()
        needed = prod(reader.GetSize()) * voxel
    if held < needed:
        raise EOFError


def open_volume(path: Path, warn: Warn) -> Volume:
    last, reader = _header_end(path), sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    sizes = reader.GetSize()
    if len(sizes) < 3:
        raise InputError(f"has {len(sizes)} axes in space, not three. Save it as a 3D volume.")
    linear = np.reshape(reader.GetDirection(), (len(sizes), -1)) * reader.GetSpacing()
    grid = Grid(sizes[:3], LPS @ affine_of(linear[:3, :3], reader.GetOrigin()[:3]))

    def load() -> Voxels:
        _require_data(path, last, reader)
        values = sitk.GetArrayFromImage(reader.Execute()).reshape(prod(sizes[3:]), *sizes[2::-1], -1)
        return values.transpose(0, 4, 3, 2, 1).reshape(-1, *grid.shape)

    return Volume(grid, prod(sizes[3:]) * reader.GetNumberOfComponents(), load)


def write(data: Voxels, grid: Grid, path: Path) -> None:
    """Write (i, j, k) or (i, j, k, channel)."""
    to_lps = LPS @ grid.affine
    image = sitk.GetImageFromArray(data.swapaxes(0, 2), isVector=data.ndim == 4)
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetDirection((to_lps[:3, :3] / grid.spacing_mm).ravel().tolist())
    image.SetOrigin(to_lps[:3, 3].tolist())
    with atomic(path) as temporary:
        temporary.touch()  # so that a lack of rights is reported in the system's words
        try:
            sitk.WriteImage(image, str(temporary), useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise OutputError(f"{path}: cannot be written. Free some space or choose another place.") from error
