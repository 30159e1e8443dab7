"""What holds for every format."""

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from sesamoid import io
from sesamoid.errors import InputError, LimitError, OutputError
from sesamoid.geometry import Grid, Image, LabelMap, affine_of

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".mha"]
FLIP = np.diag([-1, -1, 1, 1])


def itk_contents(path):
    image = sitk.ReadImage(path)
    linear = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return sitk.GetArrayFromImage(image).swapaxes(0, 2), FLIP @ affine_of(linear, image.GetOrigin())


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".nhdr", ".mhd"])
def test_we_read_what_itk_writes(save, truth, tmp_path, suffix, packed):
    path = tmp_path / f"genou é{suffix}"
    sitk.WriteImage(sitk.ReadImage(save("source.nii")), path, useCompression=packed)
    image = io.read_image(path)
    np.testing.assert_array_equal(image.data, truth.scan)
    np.testing.assert_allclose(image.grid.affine, truth.affine, atol=1e-3)
    np.testing.assert_array_equal(io.read_grid(path).affine, image.grid.affine)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".seg.nrrd"])
def test_itk_reads_the_labels_we_write(truth, tmp_path, suffix):
    io.write_labels(LabelMap(truth.labels, Grid(truth.labels.shape, truth.affine)), tmp_path / f"out{suffix}")
    data, affine = itk_contents(tmp_path / f"out{suffix}")
    np.testing.assert_array_equal(data, truth.labels)
    np.testing.assert_allclose(affine, truth.affine, atol=1e-3)
    assert [path.name for path in tmp_path.iterdir()] == [f"out{suffix}"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_channels_and_shear_come_back(truth, tmp_path, suffix):
    grid = Grid(truth.scan.shape, truth.affine @ affine_of([[1, 0, 0], [0, 1, 0.8], [0, 0, 1]]))
    image = Image(np.stack([truth.scan, truth.scan / 7], axis=-1), grid)
    io.write_image(image, tmp_path / f"out{suffix}")
    back = io.read_image(tmp_path / f"out{suffix}")
    np.testing.assert_array_equal(back.data, image.data)
    assert back.grid.matches(grid)
    if ".nii" not in suffix:
        np.testing.assert_array_equal(itk_contents(tmp_path / f"out{suffix}")[0], image.data)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".dcm"])
def test_a_missing_or_truncated_file_is_named(truth, save_enhanced, tmp_path, refused, capfd, suffix):
    path = tmp_path / f"scan{suffix}"
    refused(io.read_image, path, "no such file")
    if suffix == ".dcm":
        save_enhanced(path.name, {"W": truth.scan})
    else:
        io.write_image(Image(truth.scan, Grid(truth.scan.shape, truth.affine)), path)
    whole = path.read_bytes()
    for length in (0, 10, 150, len(whole) // 2, len(whole) - 20):
        path.write_bytes(whole[:length])
        refused(io.read_image, path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".seg.nrrd"])
def test_damage_gives_our_own_error_or_a_result(truth, tmp_path, suffix):
    path, rng, errors = tmp_path / f"labels{suffix}", np.random.default_rng(0), 0
    io.write_labels(LabelMap(truth.labels, Grid(truth.labels.shape, truth.affine)), path)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(150):
        damaged = whole.copy()
        damaged[rng.integers(min(len(whole), 700), size=4)] = rng.integers(256, size=4)
        path.write_bytes(damaged.tobytes())
        try:
            io.read_labels(path)
        except InputError as error:
            errors += 1
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
    assert errors


def test_nrrd_in_ras_and_metres(truth, tmp_path):
    header = {
        "space": "right-anterior-superior",
        "space directions": truth.affine[:3, :3].T / 1000,
        "space origin": truth.affine[:3, 3] / 1000,
        "space units": ["m"] * 3,
    }
    nrrd.write(str(tmp_path / "scan.nrrd"), truth.scan, header)
    np.testing.assert_allclose(io.read_grid(tmp_path / "scan.nrrd").affine, truth.affine)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("huge.nrrd", "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"),
        ("huge.mha", "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"),
    ],
)
def test_limits_hold(tmp_path, refused, name, text):
    (tmp_path / name).write_text(text)
    refused(io.read_image, tmp_path / name, "limit", kind=LimitError)


def test_unknown_formats_are_refused(truth, tmp_path, refused):
    (tmp_path / "scan.png").write_text("not a scan")
    refused(io.read_image, tmp_path / "scan.png", "not NIfTI")
    image = Image(truth.scan, Grid(truth.scan.shape, truth.affine))
    refused(lambda path: io.write_image(image, path), tmp_path / "out.png", ".nii.gz", kind=OutputError)
