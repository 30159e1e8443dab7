import shutil

import gdcm
import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import uid

from sesamoid import io
from sesamoid.errors import OutputError
from sesamoid.geometry import Grid, LabelMap, affine_of

TILT = affine_of([[1, 0, 0], [0, 1, 0.9], [0, 0, 1]])
WATER, FAT = (["DERIVED", "PRIMARY", kind] for kind in "WF")


def assert_is(image, data, affine):
    np.testing.assert_allclose(image.data, data, rtol=1e-6)
    np.testing.assert_allclose(image.grid.affine, affine, atol=1e-4)


def test_shuffled_names_among_other_files(save_series, truth, tmp_path):
    paths = save_series("scan/study/series")
    shutil.copy(paths[2], tmp_path / "scan/copy.dcm")
    (tmp_path / "scan/notes.txt").write_text("no picture")
    (tmp_path / "scan/._IM1.dcm").write_text("litter")
    assert_is(io.read_image(tmp_path / "scan"), truth.scan, truth.affine)


def test_tilt_is_kept_as_a_shear(save_series, truth, tmp_path):
    save_series("scan", affine=truth.affine @ TILT)
    assert_is(io.read_image(tmp_path / "scan"), truth.scan, truth.affine @ TILT)


def test_each_slice_has_its_own_rescale(save_series, truth, tmp_path):
    save_series("scan", edit=lambda dataset, k: dataset.update({"RescaleSlope": 0.25 + k, "RescaleIntercept": -k}))
    k = np.arange(7)
    assert_is(io.read_image(tmp_path / "scan"), truth.scan * (0.25 + k) - k, truth.affine)


def test_water_and_fat_in_one_series_are_channels(save_series, truth, tmp_path, refused):
    fat = save_series("scan", truth.scan // 2, ImageType=FAT, InstanceNumber=1)
    save_series("scan", ImageType=WATER, InstanceNumber=2)
    assert_is(io.read_image(tmp_path / "scan"), np.stack([truth.scan, truth.scan // 2], -1), truth.affine)
    fat[0].unlink()
    refused(io.read_image, tmp_path / "scan", "missing", "z = 930")


def test_echoes_are_channels_in_order(save_series, truth, tmp_path):
    save_series("scan", truth.scan // 2, EchoTime=10)
    save_series("scan", EchoTime=9)
    assert_is(io.read_image(tmp_path / "scan"), np.stack([truth.scan, truth.scan // 2], -1), truth.affine)


def test_enhanced_multi_frame(save_enhanced, truth):
    path = save_enhanced("scan.dcm", {"FAT": truth.scan // 2, "WATER": truth.scan})
    assert_is(io.read_image(path), 2 * np.stack([truth.scan, truth.scan // 2], -1), truth.affine)


@pytest.mark.parametrize(
    ("series", "slices", "planes", "marks"),
    [(1, 1, 1, {}), (2, 3, 3, {}), (2, 5, 1, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]})],
)
def test_a_localiser_is_left_out(save_series, truth, tmp_path, series, slices, planes, marks):
    save_series("scan")
    for plane in range(planes):
        save_series("scan", truth.scan[:, :, :slices], affine_of(np.roll(np.eye(3), plane, 0)), series=series, **marks)
    assert_is(io.read_image(tmp_path / "scan"), truth.scan, truth.affine)


def test_several_series_are_listed_and_a_file_chooses_one(save_series, truth, tmp_path, refused):
    save_series("scan", series=4)
    other = save_series("scan", truth.scan[:, :, :5] // 2, series=9)
    refused(io.read_image, tmp_path / "scan", "series 4 (7 slice", "series 9 (5 slice", other[0].name)
    assert_is(io.read_image(other[3]), truth.scan[:, :, :5] // 2, truth.affine)
    assert len(io.find_scans(sorted((tmp_path / "scan").iterdir()))) == 2


def test_a_missing_slice_is_named(save_series, tmp_path, refused):
    save_series("scan", affine=np.diag([-1, -1, 4, 1]))[2].unlink()
    refused(io.read_image, tmp_path / "scan", "missing between z = 4 and z = 12 mm", "4 mm apart")


@pytest.mark.parametrize(("axis", "cause"), [(2, "unevenly"), (0, "sideways")])
def test_a_stack_out_of_line_is_refused(save_series, tmp_path, refused, axis, cause):
    def edit(dataset, k):
        dataset.ImagePositionPatient[axis] += 1.5 * (k == 3)

    save_series("scan", affine=np.diag([-1, -1, 4, 1]), edit=edit)
    refused(io.read_image, tmp_path / "scan", cause)


@pytest.mark.parametrize("length", [200, 500, -10])
def test_a_truncated_end_slice_is_named(save_series, refused, length):
    last = save_series("scan")[-1]
    last.write_bytes(last.read_bytes()[:length])
    refused(io.read_image, last.parent, last.name)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEGLosslessSV1, uid.JPEG2000Lossless])
def test_compressed_slices(save_series, truth, tmp_path, syntax):
    for path in save_series("scan"):
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        original = pydicom.dcmread(path)
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        original["PixelData"], original.file_meta.TransferSyntaxUID = pydicom.dcmread(path)["PixelData"], syntax
        original.save_as(path)
    assert_is(io.read_image(tmp_path / "scan"), truth.scan, truth.affine)


def test_a_compression_without_a_decoder_is_named(save_series, refused):
    def edit(dataset, k):
        dataset.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
        dataset.PixelData = pydicom.encaps.encapsulate([bytes(20)])

    refused(io.read_image, save_series("scan", edit=edit)[0], "JPEG Extended", "uncompressed")


@pytest.fixture(params=["series", "tilted", "dixon", "enhanced", "enhanced dixon"])
def source(request, save_series, save_enhanced, truth, tmp_path):
    if "enhanced" in request.param:
        return save_enhanced("scan.dcm", dict.fromkeys(["W", "F"][: 1 + ("dixon" in request.param)], truth.scan))
    save_series("scan", affine=truth.affine @ TILT if request.param == "tilted" else truth.affine, ImageType=WATER)
    if request.param == "dixon":
        save_series("scan", ImageType=FAT)
    return tmp_path / "scan"


def test_a_written_seg_lies_on_its_scan(source, truth, tmp_path):
    grid, data = io.read_grid(source), truth.labels.copy()
    data[:, :, [2, 4]] = 0
    io.write_labels(LabelMap(data, grid, {3: "fémur"}), tmp_path / "seg.dcm", source=source)
    seg, painted = pydicom.dcmread(tmp_path / "seg.dcm"), np.zeros_like(data)
    for groups, picture in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        corner = grid.to_index(np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float) * [-1, -1, 1])
        np.testing.assert_allclose(corner, [0, 0, round(corner[2])], atol=1e-3)
        if source.is_file():
            frame = groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber
            own = pydicom.dcmread(source).PerFrameFunctionalGroupsSequence[frame - 1]
            assert own.PlanePositionSequence == groups.PlanePositionSequence
        number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        painted[:, :, round(corner[2])][picture.T > 0] = (3, 1200)[number - 1]
    np.testing.assert_array_equal(painted, data)
    assert seg.SegmentSequence[0].SegmentLabel == "fémur" and seg.FrameOfReferenceUID == "1.2.2"
    np.testing.assert_array_equal(io.read_labels(tmp_path / "seg.dcm", like=grid).data, data)


def test_an_empty_seg_can_be_written(save_series, truth, tmp_path):
    source = save_series("scan")[0].parent
    io.write_labels(LabelMap(truth.labels * 0, io.read_grid(source)), source / "seg.dcm", source=source)
    assert not io.read_labels(source / "seg.dcm").data.any()
    assert_is(io.read_image(source), truth.scan, truth.affine)


def test_a_seg_needs_a_dicom_source(save, truth, tmp_path, refused):
    labels = LabelMap(truth.labels, Grid(truth.labels.shape, truth.affine))
    for source in (None, save("scan.nii")):
        write = lambda path, source=source: io.write_labels(labels, path, source=source)  # noqa: E731
        refused(write, tmp_path / "seg.dcm", "DICOM", kind=OutputError)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_we_read_the_segs_that_highdicom_writes(save_series, truth, tmp_path, kind):
    empty = dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"))
    sources = [pydicom.dcmread(path) for path in save_series("scan", SliceThickness=3, **empty)]
    masks = np.stack([truth.labels.T == 3, truth.labels.T == 1200], axis=-1)
    code = pydicom.sr.coding.Code("85756007", "SCT", "Tissue")
    segments = [highdicom.seg.SegmentDescription(n, name, code, code, "MANUAL") for n, name in enumerate("ab", 1)]
    pixels = np.where(masks, 0.8, 0.1) if kind == "FRACTIONAL" else masks
    highdicom.seg.Segmentation(sources, pixels, kind, segments, "1.4", 2, "1.5", 1, *"wxyz").save_as(tmp_path / "s.dcm")
    labels = io.read_labels(tmp_path / "s.dcm", like=io.read_grid(tmp_path / "scan"))
    assert labels.names == {1: "a", 2: "b"}
    np.testing.assert_array_equal(labels.data, (truth.labels == 3) + 2 * (truth.labels == 1200))
