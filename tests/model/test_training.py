import re
from dataclasses import replace

import numpy as np
import pytest

import sesamoid
from sesamoid import Grid, Image, LabelMap, Model, mrf, phantoms
from sesamoid.atlas.working import WorkingImage
from sesamoid.compute import no_progress
from sesamoid.io import Dataset
from sesamoid.landmarks.invariant import GaborLocator
from sesamoid.model.unlabelled import Pool
from sesamoid.registration import discrete


def test_a_hole_in_cartilage_stays_open(train):
    knees = [phantoms.knee(seed, coarsen=2, hole=seed % 2 == 0) for seed in range(7)]
    model, knee = train([(knee.image, knee.labels) for knee in knees[:6]], effort=0.3), knees[6]
    painted = {
        stage: np.mean(labels.data[knee.lesion] == 2)
        for stage, labels in model.segment(knee.image, stages=True).stages.items()
    }
    assert painted["full"] < 0.25 < 0.6 < painted["atlas"]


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

    model = train([leg(seed) for seed in range(4)], effort=0.1)
    for image, truth in map(leg, (4, 5)):
        found = model.segment(image).labels
        assert set(found.values) == set(truth.values)
        assert score(found, truth) > 0.75


def test_parcels_that_share_a_class_are_told_apart_by_the_atlas(train, calves, score):
    def parcelled(calf):
        """Give each voxel of muscle the number of the landmark nearest to it, and of its muscle."""
        points = calf.labels.grid.points_mm()[..., None, :]
        nearest = np.linalg.norm(points - calf.landmarks.points_mm, axis=-1).argmin(axis=-1)
        return LabelMap((calf.labels.data > 0) * (100 * nearest + calf.labels.data), calf.labels.grid)

    model = train([(calf.image, parcelled(calf)) for calf in calves[:3]], effort=0.1)
    found, truth = model.segment(calves[3].image).labels.data, parcelled(calves[3]).data
    assert len(model.values) > 130
    assert model.pipeline.refiner.network.architecture.classes > 16
    assert np.mean(found[truth > 0] == truth[truth > 0]) > 0.6


def test_the_papers_features_work_alone(train, calves, score):
    model = train([(calf.image, calf.labels) for calf in calves[:3]], effort=0.05, features="gabor", triplets=100)
    assert not model.pipeline.locator.detector.probes_mm.any()
    assert score(model.segment(calves[3].image, method="atlas").labels, calves[3].labels) > 0.6
    left = phantoms.calf(7, side="left", coarsen=4)
    assert score(model.segment(left.image, method="atlas").labels, left.labels) > 0.6


@pytest.mark.parametrize(
    "option", [{"features": "sift"}, {"triplets": 0}, {"effort": -1}, {"paper": "x"}, {"device": 0}]
)
def test_bad_options_are_named(train, calves, option):
    with pytest.raises(sesamoid.InputError, match=next(iter(option))):
        train([(calves[0].image, calves[0].labels)], **option)


def test_each_paper_is_a_plan(train, calves, score, monkeypatch):
    solved = []
    decompose, solve_pairwise = mrf.factors.decompose, discrete.solve_pairwise
    monkeypatch.setattr(mrf.factors, "decompose", lambda *given: solved.append("dual") or decompose(given[0], 3))
    wang = train([(calves[1].image, calves[1].labels)], effort=0.02, paper="wang2010", triplets=60)
    assert isinstance(wang.pipeline.locator, GaborLocator)
    wang.segment(calves[3].image, method="landmarks")
    assert "dual" in solved

    def watched(*problem, start, max_cycles):
        solved.append("warm" if start else "cold")
        return solve_pairwise(*problem, start=start, max_cycles=max_cycles)

    glocker = train([(calves[1].image, calves[1].labels)], effort=0.02, paper="glocker2007")
    placement = glocker.pipeline.locate(scan := WorkingImage.of(calves[3].image))[0].rivals[0]
    monkeypatch.setattr(discrete, "solve_pairwise", watched)
    with monkeypatch.context() as patch:
        patch.delattr("sesamoid.registration.deform.polish")
        glocker.pipeline.match(scan, placement)
    assert solved.count("warm") >= solved.count("cold") >= len(glocker.pipeline.atlas.levels)
    stages = glocker.segment(calves[3].image, method="atlas", stages=True).stages
    assert score(stages["landmarks"], calves[3].labels) < score(stages["atlas"], calves[3].labels) > 0.7


def test_unlabelled_scans_are_learned_from_and_junk_is_left_out(calves, score):
    good, grid = calves[0].image, calves[0].image.grid
    junk = Image(np.random.default_rng(0).random(good.data.shape), grid), Image(good.data[..., 0], grid)
    dataset = replace(Dataset.of([(calves[1].image, calves[1].labels)]), unlabelled=(good, *junk, calves[2].image))
    warnings = []
    model = Model.train(dataset, effort=0.03, warn=warnings.append)
    assert [line.split(" is left out")[0] for line in warnings] == ["unlabelled scan 2", "unlabelled scan 3"]
    assert model.history.unlabelled == 2
    assert len(model.pipeline.atlas.members.labels) > 1
    assert score(model.segment(calves[3].image).labels, calves[3].labels) > 0.7


def test_the_pool_of_unlabelled_scans_does_not_grow_with_their_number(model, calf, monkeypatch):
    monkeypatch.setattr("sesamoid.model.unlabelled._MOST_SCANS", 2)
    pool = Pool(lambda _: calf.image, 500)
    for _ in range(2):
        pool.refresh(model.pipeline, no_progress)
    assert (len(pool.samples), len(pool.used)) == (2, 4)


@pytest.mark.parametrize("guided", [False, True])
def test_a_guided_teacher_is_not_shown_the_second_limb_of_an_unlabelled_scan(model, calf, guided, monkeypatch):
    plan = model.pipeline.plan
    pipeline = replace(
        model.pipeline, plan=replace(plan, network=replace(plan.network, guided=guided, alone_share=0.5))
    )
    locate = type(pipeline).locate
    monkeypatch.setattr(type(pipeline), "locate", lambda *given, **options: 2 * locate(*given, **options))
    pool = Pool(lambda _: calf.image, 1)
    pool.refresh(pipeline, no_progress)
    assert (pool.samples[0].whole is None) == guided


def test_training_names_the_cases_that_disagree_with_the_rest(calves):
    cases = [(calf.image, calf.labels) for calf in calves]
    cases[1] = calves[1].image, LabelMap(np.array([0, 4, 2, 3, 1, 5, 6])[calves[1].labels.data], calves[1].labels.grid)
    large = Grid(calves[3].image.grid.shape, np.diag([1.5, 1.5, 1.5, 1]) @ calves[3].image.grid.affine)
    cases[3] = Image(calves[3].image.data, large), LabelMap(calves[3].labels.data, large)
    warnings = []
    Model.train(Dataset.of(cases), effort=0.02, warn=warnings.append)
    about = {line.split(":")[0]: line for line in warnings}
    assert about.keys() == {"case002", "case004"}
    assert re.findall(r"label (\d)", about["case002"]) == ["1", "4"]
    assert "voxel size" in about["case004"]
