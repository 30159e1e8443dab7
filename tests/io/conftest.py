"""Files made with other libraries than ours, from a scan and labels whose every voxel is known."""

from pathlib import Path
from types import SimpleNamespace

import nibabel
import nrrd
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy.spatial.transform import Rotation

from sesamoid.errors import InputError

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


@pytest.fixture
def truth():
    """An oblique, anisotropic scan far from the origin, with two labels."""
    axes = Rotation.from_euler("xyz", [12, -7, 25], degrees=True).as_matrix() * [0.8, 1.1, 3.0]
    scan = np.random.default_rng(0).integers(1, 1000, (12, 10, 7)).astype(np.int16)
    labels = np.zeros(scan.shape, np.int16)
    labels[2:6, 1:5, 1:4], labels[7:11, 4:9, 3:6] = 3, 1200
    return SimpleNamespace(scan=scan, labels=labels, affine=nibabel.affines.from_matvec(axes, [-410, 275, 930]))


@pytest.fixture
def save(tmp_path, truth):
    def save(name, data=truth.scan, affine=truth.affine, edit=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image = nibabel.Nifti1Image(data, affine)
        if edit:
            edit(image.header)
            image = nibabel.Nifti1Image(data, None, image.header)
        nibabel.save(image, path)
        return path

    return save


@pytest.fixture
def save_segments(tmp_path, truth):
    """Write a Slicer segmentation from layers (i, j, k) and each segment's (name, layer, value)."""

    def save(name, layers, segments, affine=truth.affine):
        to_lps, several = FLIP @ affine, len(layers) > 1
        header = {
            "space": "left-posterior-superior",
            "space directions": [[np.nan] * 3] * several + to_lps[:3, :3].T.tolist(),
            "space origin": to_lps[:3, 3],
            "kinds": ["list"] * several + ["domain"] * 3,
        }
        for number, segment in enumerate(segments):
            for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=False):
                header[f"Segment{number}_{key}"] = str(value)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        nrrd.write(str(path), np.array(layers if several else layers[0], np.uint8), header)
        return path

    return save


def _dicom_header(sop_class, series, pixels):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, uid.generate_uid()
    dataset.StudyInstanceUID, dataset.FrameOfReferenceUID, dataset.SeriesInstanceUID = "1.2.1", "1.2.2", f"1.3.{series}"
    dataset.Modality, dataset.SeriesNumber = "MR", series
    dataset.PatientName = dataset.PatientID = dataset.SeriesDescription = "SECRET"
    dataset.ImageType = ["ORIGINAL", "PRIMARY"]
    dataset.set_pixel_data(np.ascontiguousarray(pixels, np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
    return dataset


def _place(affine, k):
    to_lps = FLIP @ affine
    spacing = np.linalg.norm(to_lps[:3, :3], axis=0)
    values = {
        "ImagePositionPatient": (to_lps @ [0, 0, k, 1])[:3],
        "ImageOrientationPatient": (to_lps[:3, :2] / spacing[:2]).T.ravel(),
        "PixelSpacing": spacing[1::-1],
    }
    return {name: [f"{number:.6f}" for number in value] for name, value in values.items()}


@pytest.fixture
def save_series(tmp_path, truth):
    """Write a file for each slice, with shuffled names and no suffix, and return them in the order of k."""
    names = iter(np.random.default_rng(1).permutation(1000))

    def save(folder, data=truth.scan, affine=truth.affine, *, series=1, edit=None, **attributes):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        paths = []
        for k in range(data.shape[2]):
            dataset = _dicom_header(uid.MRImageStorage, series, data[:, :, k].T)
            dataset.update({**_place(affine, k), "SliceThickness": 2, **attributes})
            if edit:
                edit(dataset, k)
            paths.append(tmp_path / folder / f"IM{next(names)}")
            dataset.save_as(paths[-1], enforce_file_format=True)
        return paths

    return save


@pytest.fixture
def save_enhanced(tmp_path, truth):
    """Write one multi-frame file from {kind: volume}, with its frames shuffled and a slope of 2."""

    def group(**values):
        item = Dataset()
        item.update(values)
        return [item]

    def save(name, volumes, series=1):
        frames = [(kind, k) for kind in volumes for k in range(truth.scan.shape[2])]
        frames = [frames[index] for index in np.random.default_rng(2).permutation(len(frames))]
        dataset = _dicom_header(uid.EnhancedMRImageStorage, series, [volumes[kind][:, :, k].T for kind, k in frames])
        dataset.SharedFunctionalGroupsSequence = group(PixelValueTransformationSequence=group(RescaleSlope=2))
        dataset.PerFrameFunctionalGroupsSequence = []
        for kind, k in frames:
            place = _place(truth.affine, k)
            dataset.PerFrameFunctionalGroupsSequence += group(
                PlanePositionSequence=group(ImagePositionPatient=place["ImagePositionPatient"]),
                PlaneOrientationSequence=group(ImageOrientationPatient=place["ImageOrientationPatient"]),
                PixelMeasuresSequence=group(PixelSpacing=place["PixelSpacing"], SliceThickness=3),
                MRImageFrameTypeSequence=group(FrameType=["DERIVED", "PRIMARY", "DIXON", kind]),
            )
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(tmp_path / name, enforce_file_format=True)
        return tmp_path / name

    return save


@pytest.fixture
def refused():
    """Check that a call fails with one line that names the file and holds the given words."""

    def refused(call, path, *words, kind=InputError):
        with pytest.raises(kind) as caught:
            call(path)
        message = str(caught.value)
        assert "\n" not in message and "SECRET" not in message
        assert Path(path).name in message
        for word in words:
            assert word in message
        return message

    return refused
