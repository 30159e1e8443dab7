import numpy as np
import pytest

import sesamoid
from sesamoid import LabelMap, phantoms


def test_a_hole_in_cartilage_stays_open(train):
    knees = [phantoms.knee(seed, coarsen=2, hole=True) for seed in range(7)]
    model, knee = train([(knee.image, knee.labels) for knee in knees[:6]], effort=0.7), knees[6]
    painted = {
        stage: np.mean(labels.data[knee.lesion] == 2)
        for stage, labels in model.segment(knee.image, stages=True).stages.items()
    }
    assert painted["full"] < 0.4 < 0.6 < painted["atlas"]


def test_one_scan_is_enough_and_threads_do_not_change_the_model(train, calves, score):
    models = []
    try:
        for count in (1, 3):
            sesamoid.set_threads(count)
            models.append(train([(calves[1].image, calves[1].labels)], effort=0.05))
    finally:
        sesamoid.set_threads(None)
    assert models[0].identity == models[1].identity
    assert score(models[0].segment(calves[3].image).labels, calves[3].labels) > 0.7


@pytest.mark.parametrize("ignore", [None, 99])
def test_slices_that_nobody_labelled_are_not_learned_as_background(train, calves, score, ignore):
    def every_third(labels):
        return LabelMap(np.where(np.arange(labels.data.shape[2]) % 3, ignore or 0, labels.data), labels.grid)

    model = train([(calf.image, every_third(calf.labels)) for calf in calves[:3]], ignore=ignore)
    assert model.values == (1, 2, 3, 4, 5, 6)
    assert score(model.segment(calves[3].image).labels, calves[3].labels) > 0.75


def test_sides_with_values_of_their_own_are_never_swapped(train, score):
    def leg(seed):
        calf = phantoms.calf(seed, side=("right", "left")[seed % 2], coarsen=4)
        return calf.image, LabelMap(calf.labels.data + (calf.labels.data > 0) * 1000 * (seed % 2), calf.labels.grid)

    model = train([leg(seed) for seed in range(4)], effort=0.2)
    for image, truth in map(leg, (4, 5)):
        found = model.segment(image).labels
        assert set(found.values) == set(truth.values)
        assert score(found, truth) > 0.75


def test_more_labels_than_the_network_has_classes(train, calves, score):
    def parcelled(calf):
        """Give each voxel of muscle the number of the landmark nearest to it, and of its muscle."""
        points = calf.labels.grid.points_mm()[..., None, :]
        nearest = np.linalg.norm(points - calf.landmarks.points_mm, axis=-1).argmin(axis=-1)
        return LabelMap((calf.labels.data > 0) * (100 * nearest + calf.labels.data), calf.labels.grid)

    model = train([(calf.image, parcelled(calf)) for calf in calves[:3]], effort=0.2)
    found, truth = model.segment(calves[3].image).labels.data, parcelled(calves[3]).data
    assert len(model.values) > 130
    assert np.mean(found[truth > 0] == truth[truth > 0]) > 0.6


def test_the_papers_features_work_alone(train, calves, score):
    model = train([(calf.image, calf.labels) for calf in calves[:3]], effort=0.05, features="gabor", triplets=100)
    assert not model.locator.fine.oriented
    assert score(model.segment(calves[3].image, method="atlas").labels, calves[3].labels) > 0.6


@pytest.mark.parametrize("option", [{"features": "sift"}, {"triplets": 0}, {"effort": -1}])
def test_bad_options_are_named(train, calves, option):
    with pytest.raises(sesamoid.InputError, match=next(iter(option))):
        train([(calves[0].image, calves[0].labels)], **option)
