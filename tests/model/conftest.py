"""Small models, trained briefly on coarse phantoms."""

import numpy as np
import pytest

from sesamoid import Model, phantoms
from sesamoid.io import Dataset
from sesamoid.measure import dice


@pytest.fixture(scope="session")
def train():
    def trained(cases, effort=0.1, ignore=None, **options):
        return Model.train(Dataset.of(cases, ignore=ignore), effort=effort, **options)

    return trained


@pytest.fixture(scope="session")
def score():
    return lambda found, truth: np.mean(list(dice(found, truth).values()))


@pytest.fixture(scope="session")
def calves():
    return [phantoms.calf(seed, coarsen=4, fatty=seed % 2 == 0) for seed in range(5)]


@pytest.fixture(scope="session")
def model(train, calves):
    return train([(calf.image, calf.labels, calf.landmarks) for calf in calves[:4]], effort=0.4)


@pytest.fixture(scope="session")
def calf(calves):
    """One that the model has not seen, with a fatty muscle."""
    return calves[4]


@pytest.fixture(scope="session")
def result(model, calf):
    return model.segment(calf.image, stages=True, probabilities=True)
