from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from sesamoid import io
from sesamoid.errors import LimitError
from sesamoid.geometry import Grid, LabelMap, affine_of

GEOMETRY = ("qform_code", "sform_code", "srow_x", "srow_y", "srow_z", "quatern_b", "qoffset_x", "xyzt_units")


def assert_header_kept(source, tmp_path):
    grid = io.read_grid(source)
    io.write_labels(LabelMap(np.ones(grid.shape, int), grid), tmp_path / "out.nii.gz")
    before, after = nibabel.load(source).header, nibabel.load(tmp_path / "out.nii.gz").header
    for name in GEOMETRY:
        np.testing.assert_array_equal(before[name], after[name])
    np.testing.assert_array_equal(before["pixdim"][:4], after["pixdim"][:4])
    np.testing.assert_array_equal(before.get_qform(), after.get_qform())


def test_all_48_axis_orders_hold_the_same_anatomy(save, truth, tmp_path):
    labels = save("labels.nii", truth.labels)
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        turn = np.column_stack([order, signs])
        turned = nibabel.Nifti1Image(truth.scan, truth.affine).as_reoriented(turn)
        path = save("turned.nii", np.asarray(turned.dataobj), turned.affine)
        image = io.read_image(path)
        index = np.rint(image.grid.to_index(nibabel.affines.apply_affine(truth.affine, [3, 2, 5]))).astype(int)
        assert image.data[tuple(index)] == truth.scan[3, 2, 5]
        placed = io.read_labels(labels, like=image.grid)
        np.testing.assert_array_equal(placed.data, nibabel.orientations.apply_orientation(truth.labels, turn))
        assert_header_kept(path, tmp_path)


def test_a_shear_is_kept(save, truth, tmp_path):
    sheared = truth.affine @ affine_of([[1, 0, 0.01], [0, 1, 0], [0, 0, 1]])
    path = save("scan.nii.gz", affine=sheared)
    np.testing.assert_allclose(io.read_grid(path).affine, sheared, atol=1e-4)
    assert_header_kept(path, tmp_path)


@pytest.mark.parametrize(("unit", "per_mm"), [("meter", 1e-3), ("micron", 1e3)])
def test_other_units_become_millimetres(save, truth, tmp_path, unit, per_mm):
    affine = affine_of(np.eye(3) * per_mm) @ truth.affine
    path = save("scan.nii.gz", affine=affine, edit=lambda header: header.set_xyzt_units(unit))
    np.testing.assert_allclose(io.read_grid(path).affine, truth.affine, atol=1e-3)
    assert_header_kept(path, tmp_path)


REAL, OTHER, UNIT = affine_of(np.diag([1.5, 1.5, 10]), 7), affine_of(np.diag([-2, 2, 8]), -30), np.diag([-1, -1, 1, 1])


@pytest.mark.parametrize(
    ("qform", "qform_code", "sform", "sform_code", "expected", "warned"),
    [
        (REAL, 1, REAL, 1, REAL, False),
        (REAL, 1, OTHER, 0, REAL, False),
        (REAL, 1, OTHER, 2, OTHER, True),
        (np.eye(4), 1, REAL, 2, REAL, True),
        (REAL, 1, OTHER, 4, REAL, True),
        (REAL, 1, np.zeros((4, 4)), 1, REAL, False),
        (REAL, 1, UNIT, 2, REAL, True),
        (REAL, 0, UNIT, 2, np.diag([-1.5, -1.5, 10, 1]), True),
        (REAL, 0, OTHER, 0, np.diag([-1.5, -1.5, 10, 1]), True),
    ],
)
def test_the_rule_for_qform_and_sform(save, tmp_path, qform, qform_code, sform, sform_code, expected, warned):
    path = save("scan.nii.gz", edit=lambda h: (h.set_qform(qform, qform_code), h.set_sform(sform, sform_code)))
    warnings = []
    np.testing.assert_allclose(io.read_image(path, warn=warnings.append).grid.affine, expected, atol=1e-6)
    assert bool(warnings) == warned
    assert_header_kept(path, tmp_path)


def test_labels_saved_under_another_reading_of_the_header_fit_their_scan(save, truth):
    for scan, reading in [
        (save("unit.nii", edit=lambda h: (h.set_qform(REAL, 0), h.set_sform(UNIT, 2))), UNIT),
        (save("both.nii", edit=lambda h: (h.set_qform(REAL, 1), h.set_sform(OTHER, 2))), REAL),
    ]:
        labels = io.read_labels(save("labels.nii", truth.labels, reading), like=io.read_grid(scan))
        np.testing.assert_array_equal(labels.data, truth.labels)


def test_a_moved_grid_does_not_keep_the_old_header(save, tmp_path):
    grid = io.read_grid(save("scan.nii"))
    io.write_labels(LabelMap(np.ones(grid.shape, int), Grid(grid.shape, REAL, grid.stored)), tmp_path / "out.nii")
    np.testing.assert_allclose(nibabel.load(tmp_path / "out.nii").affine, REAL)


def test_header_text_does_not_travel(save, tmp_path):
    def edit(header):
        header["descrip"] = header["aux_file"] = header["db_name"] = b"SECRET"
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"SECRET"))

    image = io.read_image(save("scan.nii", edit=edit))
    io.write_image(image, tmp_path / "out.nii")
    assert b"SECRET" not in (tmp_path / "out.nii").read_bytes()
    assert "SECRET" not in repr(image.grid.stored)


def test_nifti2_big_endian_and_scaled(truth, tmp_path):
    image = nibabel.Nifti2Image(truth.scan * 0.25 - 3, truth.affine, nibabel.Nifti2Header(endianness=">"))
    image.set_data_dtype(">i2")
    nibabel.save(image, tmp_path / "two.nii.gz")
    np.testing.assert_allclose(io.read_image(tmp_path / "two.nii.gz").data, truth.scan * 0.25 - 3, atol=0.01)
    assert_header_kept(tmp_path / "two.nii.gz", tmp_path)


def test_a_fourth_axis_is_channels_unless_it_has_length_one(save, truth):
    assert io.read_image(save("one.nii", truth.scan[..., None])).data.shape == truth.scan.shape
    pair = np.stack([truth.scan, -truth.scan], axis=-1)
    np.testing.assert_array_equal(io.read_image(save("two.nii", pair)).data, pair)
    np.testing.assert_array_equal(io.read_image(save("five.nii", pair[:, :, :, None])).data, pair)


def test_nan_voxels_become_empty_space(save, truth):
    data, warnings = truth.scan.astype(np.float32), []
    data[0, 0, :3] = np.nan, np.inf, -np.inf
    image = io.read_image(save("scan.nii", data), warn=warnings.append)
    np.testing.assert_array_equal(image.data, np.nan_to_num(data, posinf=0, neginf=0))
    assert "3 NaN" in warnings[0]


def test_equal_labels_give_equal_bytes_in_the_smallest_type(truth, tmp_path):
    grid = Grid(truth.labels.shape, truth.affine)
    io.write_labels(LabelMap(truth.labels.astype(np.int64) % 256, grid), tmp_path / "a.nii.gz")
    io.write_labels(LabelMap(np.asfortranarray(truth.labels % 256), grid), tmp_path / "b.nii.gz")
    assert (tmp_path / "a.nii.gz").read_bytes() == (tmp_path / "b.nii.gz").read_bytes()
    assert nibabel.load(tmp_path / "a.nii.gz").get_data_dtype() == np.uint8


def test_itk_moves_points_by_the_written_field(truth, tmp_path):
    grid = Grid(truth.scan.shape, truth.affine)
    field = np.random.default_rng(0).normal(size=(*grid.shape, 3))
    io.write_field(field, grid, tmp_path / "field.nii.gz")
    written = nibabel.load(tmp_path / "field.nii.gz")
    assert written.shape == (*grid.shape, 1, 3) and written.header["intent_code"] == 1007
    transform = sitk.DisplacementFieldTransform(sitk.ReadImage(tmp_path / "field.nii.gz", sitk.sitkVectorFloat64))
    point, flip = grid.to_world([4, 6, 2]), np.array([-1, -1, 1])
    np.testing.assert_allclose(transform.TransformPoint(point * flip) * flip, point + field[4, 6, 2], atol=1e-3)


@pytest.mark.parametrize("shape", [(30000, 30000, 30000), (8, 8, 8, 30000)])
def test_limits_are_judged_from_the_header(tmp_path, refused, shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    refused(io.read_image, tmp_path / "huge.nii", "limit", kind=LimitError)


def test_a_large_scan_is_within_the_limits(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 1000, 2))
    (tmp_path / "large.nii").write_bytes(header.binaryblock + bytes(100))
    assert io.read_grid(tmp_path / "large.nii").shape == (1024, 1024, 1000)


def test_complex_voxels_are_refused(save, truth, refused):
    refused(io.read_image, save("complex.nii", truth.scan.astype(np.complex64)), "complex")
