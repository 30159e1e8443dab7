import nibabel
import nrrd
import numpy as np
import pytest

from sesamoid import io
from sesamoid.errors import LimitError
from sesamoid.geometry import Grid, LabelMap, affine_of


@pytest.fixture
def grid(truth):
    return Grid(truth.labels.shape, truth.affine)


def test_floats_near_integers_are_those_integers(save, truth):
    noisy = truth.labels + np.random.default_rng(0).uniform(-0.045, 0.045, truth.labels.shape)
    noisy[0, 0, 0] = np.nan
    labels = io.read_labels(save("floats.nii", noisy.astype(np.float32)))
    np.testing.assert_array_equal(labels.data, truth.labels)
    assert labels.values.tolist() == [3, 1200]


def test_scaled_integers_give_the_users_values(save, truth):
    path = save("scaled.nii", truth.labels.astype(float), edit=lambda header: header.set_data_dtype(np.int16))
    assert nibabel.load(path).dataobj.slope != 1
    np.testing.assert_array_equal(io.read_labels(path).data, truth.labels)


def test_what_is_no_label_map_is_refused(save, truth, refused):
    refused(io.read_labels, save("smooth.nii", (truth.labels + np.roll(truth.labels, 1, 0)) / 2), "nearest")
    refused(io.read_labels, save("negative.nii", -truth.labels), "negative")
    refused(io.read_labels, save("two.nii", np.stack([truth.labels] * 2, axis=-1)), "2 volumes")
    many = np.arange(8000, dtype=np.int16).reshape(20, 20, 20)
    refused(io.read_labels, save("many.nii", many), "limit", kind=LimitError)


def test_rounded_geometry_is_the_scans_grid(save, truth, grid):
    warnings = []
    labels = io.read_labels(save("labels.nii", truth.labels, truth.affine.round(2)), like=grid, warn=warnings.append)
    assert labels.grid is grid and not warnings
    np.testing.assert_array_equal(labels.data, truth.labels)


def test_cropped_and_finer_labels_are_placed_by_the_world(save, truth, grid):
    box = np.s_[2:11, 1:9, 1:6]
    fine = np.kron(truth.labels, np.ones((2, 2, 2), np.int16))
    for data, own in [(truth.labels[box], grid.crop(box)), (fine, grid.with_spacing(grid.spacing_mm / 2))]:
        warnings = []
        labels = io.read_labels(save("labels.nii", data, own.affine), like=grid, warn=warnings.append)
        np.testing.assert_array_equal(labels.data, truth.labels)
        assert "resampled" in warnings[0]


def test_a_cropped_scan_takes_its_part_of_the_labels(save, truth, grid):
    box = np.s_[:5, :, :]
    labels = io.read_labels(save("labels.nii", truth.labels), like=grid.crop(box))
    np.testing.assert_array_equal(labels.data, truth.labels[box])


@pytest.mark.parametrize("shift", [6, 500])
def test_labels_elsewhere_are_refused_with_both_grids(save, truth, grid, refused, shift):
    path = save("labels.nii", truth.labels, truth.affine @ affine_of(np.eye(3), [shift, 0, 0]))
    refused(lambda path: io.read_labels(path, like=grid), path, str(grid), str(io.read_grid(path)))


def test_labels_that_lost_their_header_are_not_placed_by_chance(save, truth, refused):
    grid = Grid(truth.labels.shape, np.diag([2, 2, 2, 1]))
    refused(lambda path: io.read_labels(path, like=grid), save("labels.nii", truth.labels, np.eye(4)), "geometry")


def test_overlapping_layers_keep_every_segment(save_segments, truth):
    bone, muscle = truth.labels == 3, truth.labels == 1200
    inner, around = np.zeros((2, *bone.shape), bool)
    inner[3:5, 2:4, 2], around[1:7, :6, :5] = True, True
    segments = [("bone", 0, 1), ("muscle", 0, 2), ("lesion", 1, 1), ("limb", 2, 1)]
    warnings = []
    labels = io.read_labels(
        save_segments("a.seg.nrrd", [bone + 2 * muscle, inner, around], segments), warn=warnings.append
    )
    assert labels.names == {1: "bone", 2: "muscle", 3: "lesion", 4: "limb"}
    np.testing.assert_array_equal(labels.data, np.select([inner, bone, muscle, around], [3, 1, 2, 4]))
    assert "overlap" in warnings[0]


def test_old_segmentations_have_a_layer_for_each_segment(save_segments, truth):
    labels = io.read_labels(save_segments("a.seg.nrrd", [truth.labels == 3, truth.labels == 1200], [["a"], ["b"]]))
    np.testing.assert_array_equal(labels.data, (truth.labels == 3) + 2 * (truth.labels == 1200))


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        ([("Left_Femur", 0, 1), ("tibia", 0, 2)], (20, 10)),
        ([("Segment_2", 0, 1), ("Segment_1", 0, 2)], (2, 1)),
        ([("Segment_1", 0, 10), ("Segment_2", 0, 20)], (10, 20)),
        ([("patella", 0, 10), ("tibia", 0, 20)], (21, 10)),
    ],
)
def test_segments_take_their_values_by_name(save_segments, truth, segments, expected):
    parts = [truth.labels == 3, truth.labels == 1200]
    path = save_segments("a.seg.nrrd", [np.select(parts, [value for _, _, value in segments])], segments)
    labels = io.read_labels(path, names={10: "Tibia", 20: "left femur"})
    np.testing.assert_array_equal(labels.data, np.select(parts, expected))


def test_an_unnamed_segment_does_not_join_a_named_one(save_segments, truth, refused):
    path = save_segments("a.seg.nrrd", [truth.labels % 7], [("femur", 0, 1), ("Segment_2", 0, 2)])
    refused(lambda path: io.read_labels(path, names={2: "femur"}), path, "Segment_2", "femur")


def test_a_folder_holds_a_mask_for_each_structure(save, truth, tmp_path):
    save("case/femur.nii.gz", (truth.labels == 3) * np.uint8(255))
    save("case/tibia.nii.gz", (truth.labels == 1200).astype(np.float32))
    labels = io.read_labels(tmp_path / "case")
    assert labels.names == {1: "femur", 2: "tibia"}
    np.testing.assert_array_equal(labels.data, (truth.labels == 3) + 2 * (truth.labels == 1200))


def test_a_segmentation_carries_names_and_colours(truth, grid, tmp_path):
    path, names = tmp_path / "out.seg.nrrd", {3: "bone", 5: "fémur: =a\\b"}
    io.write_labels(LabelMap(truth.labels, grid, names), path)
    header = nrrd.read_header(str(path))
    assert [header[f"Segment{n}_LabelValue"] for n in range(3)] == ["3", "5", "1200"]
    assert header["Segment0_Name"] == "bone"
    np.testing.assert_allclose(np.array(header["Segment2_Color"].split(), float), io.label_colour(1200), atol=1e-3)
    back = io.read_labels(path, names=names)
    assert back.names == names
    np.testing.assert_array_equal(back.data, truth.labels)


def test_neighbouring_labels_differ_in_colour():
    colours = np.array([io.label_colour(value) for value in range(1, 200)])
    assert colours.min() >= 0 and colours.max() <= 1
    assert np.linalg.norm(np.diff(colours, axis=0), axis=1).min() > 0.3
