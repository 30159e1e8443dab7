from dataclasses import replace

import numpy as np
import pytest

from sesamoid.atlas.example import Example
from sesamoid.atlas.working import WorkingImage
from sesamoid.geometry import Grid
from sesamoid.geometry.votes import Votes
from sesamoid.refine import patches
from sesamoid.refine.inputs import Encoding
from sesamoid.refine.patches import Patches
from sesamoid.refine.plan import NetworkPlan
from sesamoid.refine.region import Region
from sesamoid.refine.samples import Sample, centres_in

GRID = Grid((4, 32, 32), np.diag([5.0, 1, 1, 1]))
PLAN = NetworkPlan((5.0, 1.0, 1.0), 0, (1, 32, 32), 4, 3, 1000, 1.0, 0.5, 0.0, 0.0, 0.1, False, False)


@pytest.fixture
def sample():
    """A bright square, whose prior is right."""
    labels = np.zeros(GRID.shape, np.uint16)
    labels[:, 10:22, 10:22] = 1
    scan = WorkingImage(labels[None].astype(np.float32), GRID)
    truth = Example(scan, labels, np.ones(GRID.shape, bool), scan, subject=0)
    region = Region(scan, np.eye(3), GRID.to_index(GRID.corners_mm))
    return Sample(region, Votes.certain(labels).packed(), centres_in(labels, GRID), scan, truth)


def test_what_is_erased_is_background_though_the_prior_still_has_it(sample, monkeypatch):
    monkeypatch.setattr(patches, "_ALTERED", 0)

    def share_lost(erased):
        monkeypatch.setattr(patches, "_ERASED", erased)
        draw = Patches(PLAN, Encoding(np.arange(2)), [sample], [], error_mm=0.0, may_mirror=False)
        shards = [draw(np.random.default_rng(seed), None) for seed in range(20)]
        return np.mean(np.concatenate([shard.truth[shard.inputs[:, 1] > 0.9] == 0 for shard in shards]))

    assert share_lost(0) < 0.01
    assert share_lost(1) > 0.6


@pytest.mark.parametrize(("guided", "share"), [(False, 0.15), (True, 1)])
def test_a_guided_teacher_always_sees_the_prior(sample, guided, share):
    priors = []

    def teacher(inputs):
        priors.extend(inputs[:, :2].any(axis=(1, 2, 3, 4)))
        return inputs[:, :2]

    unlabelled = [replace(sample, truth=None)]
    draw = Patches(replace(PLAN, guided=guided), Encoding(np.arange(2)), [sample], unlabelled, 0.0, may_mirror=False)
    for seed in range(30):
        draw(np.random.default_rng(seed), teacher)
    assert np.mean(priors) == pytest.approx(share, abs=0.1)


def test_a_model_labelled_scan_in_another_contrast_needs_no_teacher_and_is_flagged(sample, monkeypatch):
    monkeypatch.setattr(patches, "_PASTED", 0)
    other = replace(sample, region=replace(sample.region, other_contrast=True))
    batch = Patches(PLAN, Encoding(np.arange(2)), [sample], [other], 0.0, False)(np.random.default_rng(0), None)
    assert batch.inputs[:, 2].min(axis=(1, 2, 3)).tolist() == [0, -1, -1, -1]
    assert batch.truth[1:].any()
