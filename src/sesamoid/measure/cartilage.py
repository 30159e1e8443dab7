"""Thickness and bare area of a cartilage plate."""

from dataclasses import dataclass

import numpy as np

from sesamoid.errors import InputError
from sesamoid.geometry import BoolArray, FloatArray, Image, IntArray, LabelMap, Points
from sesamoid.measure.plate import Plate, plate_alone, plate_on_bone
from sesamoid.measure.rows import Measurement, Part
from sesamoid.measure.sides import right_sides
from sesamoid.measure.surface import nearest, smoothing_mm, voxels_at
from sesamoid.measure.voxels import Upright, box_around, require_grid

# Bone is taken this many smoothing widths beyond the cartilage, so that the crop does not bend the surface under it.
_MARGIN = 6


@dataclass(frozen=True, eq=False)
class Thickness:
    """A plate's measurements and thickness map, in millimetres.

    `image` holds the thickness in each cartilage voxel. `thickness_mm` holds it at each vertex of a mesh in RAS: the
    bone's surface under the plate, with 0 in holes, or without a bone the cartilage's own surface.
    """

    measurements: list[Measurement]
    image: Image
    vertices_mm: Points
    faces: IntArray
    thickness_mm: FloatArray


def cartilage_thickness(
    labels: LabelMap, cartilage: int, bone: int | None = None, *, regions: LabelMap | None = None
) -> Thickness:
    """Return the thickness of the label `cartilage` along the normals of the label `bone`, finer than the voxels.

    Bare bone with cartilage all round it is denuded, and counts as zero in `thickness_mean`. Without a `bone`,
    thickness is taken straight across the sheet, and holes go unseen.
    """
    _check(labels, cartilage, bone, regions)
    upright = Upright.of(labels.grid)
    data = upright.view(labels.data)
    margin = np.ceil(_MARGIN * smoothing_mm(upright.grid) / upright.grid.spacing_mm).astype(int)
    box = box_around(np.argwhere(data == cartilage), data.shape, margin)
    grid, mask = upright.grid.crop(box), np.ascontiguousarray(data[box] == cartilage)
    plate = plate_alone(mask, grid) if bone is None else plate_on_bone(mask, data[box] == bone, grid)
    if plate is None:
        raise InputError(
            f"label {cartilage} does not lie on label {bone}. Name the bone under this cartilage, or give no bone."
        )

    voxels = np.argwhere(mask)
    centres_mm = grid.to_world(voxels)
    own_voxel = nearest(plate.middles_mm, centres_mm)
    on_right = right_sides({cartilage: voxels}, grid)[cartilage]
    owners = None
    if regions:
        drawn = upright.view(regions.data)[box]
        there = drawn[voxels_at(plate.middles_mm, grid)]
        owners = np.where(there != 0, there, drawn[mask][own_voxel])  # regions may be drawn on the cartilage alone
    parts = Part(cartilage, labels.names.get(cartilage, "")).divided(
        len(own_voxel), None if on_right is None else on_right[own_voxel], owners, regions.names if regions else {}
    )
    rows = [row for part, chosen in parts if chosen.any() for row in part.rows(_summary(plate, chosen, bone))]

    image, covered = np.zeros(labels.grid.shape, np.float32), plate.thickness_mm > 0
    upright.view(image)[box][mask] = plate.thickness_mm[covered][nearest(centres_mm, plate.middles_mm[covered])]
    mesh = plate.mesh
    return Thickness(rows, Image(image, labels.grid), mesh.vertices_mm, mesh.faces, plate.vertex_thickness_mm)


def _check(labels: LabelMap, cartilage: int, bone: int | None, regions: LabelMap | None) -> None:
    if cartilage == bone:
        raise InputError(f"cartilage and bone are both label {bone}. Give two different labels.")
    present = labels.values.tolist()
    for role, value in {"cartilage": cartilage, "bone": bone}.items():
        if value is not None and value not in present:
            raise InputError(f"there is no {role} label {value}. The labels present are {present}.")
    if regions:
        require_grid(labels.grid, regions.grid, "regions")


def _summary(plate: Plate, chosen: BoolArray, bone: int | None) -> dict[str, float]:
    areas, thickness_mm = plate.areas_mm2[chosen], plate.thickness_mm[chosen]
    volume = np.sum(areas * thickness_mm)
    with np.errstate(invalid="ignore"):
        values = {
            "thickness_mean": volume / areas.sum(),
            "thickness_max": thickness_mm.max(),
            "plate_area": areas.sum(),
        }
        if bone is not None:
            values["thickness_covered_mean"] = volume / areas[thickness_mm > 0].sum()
            values["denuded_area"] = areas[thickness_mm == 0].sum()
    return values
