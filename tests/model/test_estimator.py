import numpy as np
import pytest

from sesamoid.model.assess import Estimator, Usual
from sesamoid.model.assess.estimator import Trial
from sesamoid.model.assess.signs import SIGNS, Signs, _sampled
from sesamoid.model.calibration import held_out_subjects

LABELS = np.arange(3) > 0
USUAL = Usual(
    0.8, 0.9, (0.7, 0.8, 0.9), np.full(3, 0.9), 100.0 * LABELS, np.full(3, 0.2), np.zeros((3, 1)), np.ones(3, int)
)


def trial(rng, weights, spoiled):
    values = rng.random((3, len(SIGNS))) * (rng.random(len(SIGNS)) < 0.4) * (0.3 if spoiled else 0.05)
    return Trial(Signs(values, LABELS, ~LABELS, 1.0), 1 - np.array([0, 0.03, 0.15]) - values @ weights, spoiled)


def test_fitting_recovers_a_known_rule_and_each_labels_own_baseline():
    rng = np.random.default_rng(0)
    weights = Estimator.untried(USUAL).weights * rng.uniform(0.7, 1.5, len(SIGNS))
    fitted = Estimator.untried(USUAL).fitted([trial(rng, weights, n % 2) for n in range(600)], subjects=100)
    new = [trial(rng, weights, n % 2) for n in range(50)]
    assert np.mean([np.abs(fitted.assess(one.signs).dice - one.dice)[1:] for one in new]) < 0.02
    assert fitted.error < 0.02


def test_trials_in_which_a_sign_was_harmless_do_not_silence_it():
    rng, untried = np.random.default_rng(0), Estimator.untried(USUAL)
    fitted = untried.fitted([trial(rng, np.zeros(len(SIGNS)), n % 2) for n in range(200)], subjects=6)
    assert (fitted.weights > untried.weights / 2).all()


def test_one_subject_moves_the_estimator_little_and_leaves_it_unsure():
    untried = Estimator.untried(USUAL)
    fitted = untried.fitted([trial(np.random.default_rng(0), np.zeros(len(SIGNS)), False)], subjects=1)
    assert fitted.weights == pytest.approx(untried.weights, abs=0.05)
    assert fitted.error > untried.error / 2


@pytest.mark.parametrize("row", range(150, 166))
def test_the_voxels_sampled_in_a_large_scan_meet_every_plane_alike(row):
    planes = np.broadcast_to(np.arange(row, dtype=np.uint8), (170, 200, row))
    counts = np.bincount(_sampled(planes), minlength=row)
    assert counts.max() - counts.min() <= 1 < counts.min()


@pytest.mark.parametrize(("subjects", "held_out"), [(1, 0), (2, 1), (8, 2), (100, 6)])
def test_some_subjects_are_held_out_but_never_all(subjects, held_out):
    examples = [type("Example", (), {"subject": n // 2}) for n in range(2 * subjects)]
    assert len(held_out_subjects(examples)) == held_out
