import numpy as np
import pytest
from scipy import ndimage

from sesamoid.network import Layout, Patch, UNet, fit, probabilities
from sesamoid.network.convolution import convolve
from sesamoid.network.descent import orthogonal


def table_of(volume, layout):
    table = layout.zeros(volume.shape[3])
    layout.volume(table)[...] = volume
    return table


@pytest.mark.parametrize("taps", [(3, 3, 3), (1, 3, 3), (1, 1, 1)])
def test_convolution_agrees_with_scipy(taps):
    rng, layout = np.random.default_rng(0), Layout.of((5, 6, 7))
    x, weights, bias = (rng.standard_normal(shape, np.float32) for shape in ((5, 6, 7, 4), (*taps, 4, 32), 32))
    sums = [sum(ndimage.correlate(x[..., i], weights[..., i, o], mode="constant") for i in range(4)) for o in range(32)]
    expected = table_of(np.maximum(np.stack(sums, axis=-1) + bias, 0), layout)
    assert np.allclose(convolve(table_of(x, layout), layout, weights, bias, rectify=True), expected, atol=1e-4)


@pytest.mark.parametrize(("flat_levels", "shape"), [(0, (4, 8, 8)), (2, (3, 8, 16))])
def test_every_gradient_agrees_with_finite_differences(flat_levels, shape):
    rng = np.random.default_rng(0)
    network = UNet.random(4, flat_levels, rng)
    network.layers[-1].weights[...] = rng.normal(size=network.layers[-1].weights.shape)
    plan, gradients = network.plan(shape), {}
    x, blame = (table_of(rng.normal(size=(*shape, channels)), plan.layout) for channels in (4, 16))
    network.scores(x, plan, gradients)[1](blame)
    for number, layer in enumerate(network.layers):
        for values, gradient in zip((layer.weights, layer.bias), gradients[number], strict=True):
            step, losses = 1e-3 * gradient / np.linalg.norm(gradient), []
            for change in (step, -2 * step, step):
                values += change
                losses.append((network.scores(x, plan)[0] * blame).sum(dtype=float))
            assert (losses[0] - losses[1]) / 2e-3 == pytest.approx(np.linalg.norm(gradient), rel=0.05)


def test_orthogonalising_evens_the_singular_values():
    weights = np.random.default_rng(0).standard_normal((3, 3, 3, 16, 32), np.float32) * np.geomspace(
        0.05, 1, 32, dtype="f"
    )
    assert np.allclose(np.linalg.svd(orthogonal(weights).reshape(-1, 32))[1], 1, atol=0.35)


def test_it_learns_a_rule_that_needs_the_neighbours_and_ignores_the_unknown():
    network = UNet.random(4, 0, np.random.default_rng(0))
    plan = network.plan((8, 8, 8))

    def draw(seed):
        rng, x = np.random.default_rng(seed), np.zeros((8, 8, 8, 4), np.float32)
        x[..., 3], known = rng.normal(size=(8, 8, 8)), rng.random((8, 8, 8)) < 0.4
        truth = ndimage.shift(x[..., 3], (0, 1, 0), order=0) > 0.3
        return Patch(table_of(x, plan.layout), (truth & known).astype(np.uint8), known)

    fit(network, plan, draw, classes=2, steps=120)
    patch, volume = draw(999), plan.layout.volume
    found = probabilities(volume(network.scores(patch.inputs, plan)[0]), volume(patch.inputs), 2).argmax(axis=0)
    assert np.mean(found[patch.known] == patch.truth[patch.known]) > 0.9
