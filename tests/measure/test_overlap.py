from dataclasses import astuple

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from sesamoid.errors import InputError
from sesamoid.geometry import Grid, LabelMap, affine_of
from sesamoid.measure import compare, dice

SPACING = (0.7, 1.1, 3.0)
OBLIQUE = affine_of(Rotation.from_rotvec([0.4, -0.7, 0.2]).as_matrix() * SPACING, [300, -20, 80])


def blobs(seed, affine=OBLIQUE, values=(3, 1200)):
    """Return two similar maps of two touching labels, clear of the grid's edge."""
    fields = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 22, 18, 10)), (0, 2, 2, 1))
    maps = [np.digitize(field / field.std(), [0, 0.7]) for field in (fields[0], fields[0] + fields[1] / 2)]
    return [LabelMap(np.pad(np.array([0, *values])[data], 1), Grid((24, 20, 12), affine)) for data in maps]


def itk_mask(labels, value):
    mask = sitk.GetImageFromArray((value == labels.data.T).astype(np.uint8))
    mask.SetSpacing(SPACING)
    return mask


def itk_gaps(mask, other):
    contour, target = (sitk.BinaryContour(each, fullyConnected=False) for each in (mask, other))
    distance = sitk.SignedMaurerDistanceMap(target, squaredDistance=False, useImageSpacing=True)
    return np.maximum(sitk.GetArrayFromImage(distance), 0)[sitk.GetArrayFromImage(contour) > 0]


@pytest.mark.parametrize("seed", range(3))
def test_scores_match_simpleitk_on_an_oblique_grid_of_thick_slices(seed):
    predicted, truth = blobs(seed)
    scores = compare(predicted, truth)
    assert [score.label for score in scores] == [3, 1200]
    assert dice(predicted, truth) == {score.label: score.dice for score in scores}
    for score in scores:
        found, true = itk_mask(predicted, score.label), itk_mask(truth, score.label)
        itk = sitk.LabelOverlapMeasuresImageFilter()
        itk.Execute(found, true)
        gaps = np.concatenate([itk_gaps(found, true), itk_gaps(true, found)])
        similarity = itk.GetVolumeSimilarity()
        assert score.dice == pytest.approx(itk.GetDiceCoefficient())
        assert score.sensitivity == pytest.approx(1 - itk.GetFalseNegativeError())
        assert score.specificity == pytest.approx(np.mean(predicted.data[truth.data != score.label] != score.label))
        assert score.volume_error_percent == pytest.approx(200 * similarity / (2 - similarity))
        assert score.surface_mean_mm == pytest.approx(gaps.mean(), rel=1e-5)
        assert score.surface_95_mm == pytest.approx(np.percentile(gaps, 95), rel=1e-5)


def test_distances_are_true_on_a_sheared_grid():
    predicted, truth = blobs(0, affine_of([[1, 0, 0], [0, 1, 1.5], [0, 0, 3]]), values=(-4, 2**40))
    masks = [labels.data == -4 for labels in (predicted, truth)]
    gaps = cdist(*(truth.grid.to_world(np.argwhere(mask & ~ndimage.binary_erosion(mask))) for mask in masks))
    (score,) = compare(predicted, truth, values=[-4])
    assert score.surface_mean_mm == pytest.approx(np.r_[gaps.min(axis=0), gaps.min(axis=1)].mean())


def test_memory_order_and_type_do_not_matter():
    predicted, truth = blobs(1)
    stored = LabelMap(np.asfortranarray(truth.data, np.uint16), truth.grid)
    assert compare(predicted, stored) == compare(predicted, truth)


def test_missing_labels_score_zero_or_are_undefined():
    labels = blobs(0)[0]
    empty = LabelMap(np.zeros_like(labels.data), labels.grid)
    nan, share = np.nan, np.mean(labels.data == 3)
    np.testing.assert_allclose(astuple(compare(empty, labels)[0]), (3, 0, 0, 1, nan, nan, -100))
    np.testing.assert_allclose(astuple(compare(labels, empty)[0]), (3, 0, nan, 1 - share, nan, nan, nan))
    np.testing.assert_allclose(astuple(compare(labels, labels, values=[9])[0]), (9, nan, nan, 1, nan, nan, nan))
    assert compare(empty, empty) == []


def test_another_grid_is_refused():
    with pytest.raises(InputError, match="grid of the prediction"):
        dice(blobs(0)[0], blobs(0, np.eye(4))[1])
