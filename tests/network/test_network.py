import numpy as np
import pytest
import torch
from scipy import ndimage, special

import sesamoid
from sesamoid.network import Architecture, Network, augment
from sesamoid.network.balance import class_offsets
from sesamoid.network.loss import segmentation_loss
from sesamoid.network.muon import orthogonalised
from sesamoid.network.training import Trainer, choose_device
from sesamoid.network.unet import UNet
from sesamoid.network.weights import Batch

CPU = torch.device("cpu")
VOLUMES = Architecture(3, 2, (16, 32), (3, 3), 2, 1.5)
PLANES = Architecture(3, 2, (16, 32, 48), (1, 1, 1), 1, 1.5)


def with_random_head(architecture, rng):
    network = Network.random(architecture, rng)
    for layer in network.layers:
        layer.bias[...] = rng.normal(0, 0.1, layer.bias.shape)
    network.layers[-1].weights[...] = rng.normal(0, 0.3, network.layers[-1].weights.shape)
    return network


def predict(network, x):
    return np.concatenate(network.predict_parts(x, [slice(1), slice(1, None)], np.asarray), axis=1)


def by_scipy(network, x):
    """Return a network's probabilities from SciPy's correlation and plain sums over blocks."""
    architecture, layers = network.architecture, iter(network.layers)
    (a, b, c), prior = architecture.stride, x[: architecture.classes]

    def rectified(x):
        layer = next(layers)
        sums = [
            sum(ndimage.correlate(*pair, mode="constant") for pair in zip(x, w, strict=True)) for w in layer.weights
        ]
        return np.maximum(np.array(sums) + layer.bias[:, None, None, None], 0)

    x, skips = rectified(x), []
    for _ in architecture.widths[1:]:
        skips.append(x)
        layer, (n, i, j, k) = next(layers), x.shape
        x = np.einsum("onabc,niajbkc->oijk", layer.weights, x.reshape(n, i // a, a, j // b, b, k // c, c))
        x = np.maximum(x + layer.bias[:, None, None, None], 0)
        x = x + rectified(x)
    for skip in reversed(skips):
        x, layer = x + rectified(x), next(layers)
        blocks = np.einsum("noabc,nijk->oiajbkc", layer.weights, x) + layer.bias[:, None, :, None, :, None, :]
        x = blocks.reshape(skip.shape) + skip
    x, layer = x + rectified(x), next(layers)
    odds = np.exp(np.einsum("on,nijk->oijk", layer.weights, x) + layer.bias[:, None, None, None] + 1.5 * prior)
    return odds / odds.sum(axis=0)


@pytest.mark.parametrize("architecture", [VOLUMES, PLANES, Architecture(3, 2, (8, 8, 8), (1, 1, 3), 1, 1.5)])
def test_the_network_agrees_with_scipy_in_use_and_in_training(architecture):
    rng = np.random.default_rng(0)
    network, x = with_random_head(architecture, rng), rng.standard_normal((3, 4, 8, 12), np.float32)
    expected = by_scipy(network, x)
    assert np.allclose(UNet(network).predict(x[None], bfloat16=False), expected, atol=1e-4)
    assert np.abs(predict(network, x) - expected).mean() < 0.005
    assert np.allclose(UNet(network)(torch.from_numpy(x[None]))[0].softmax(0).detach(), expected, atol=1e-4)
    assert np.array_equal(predict(UNet(network).export(), x), predict(network, x))


def test_an_untrained_network_repeats_its_prior_for_any_number_of_classes():
    rng = np.random.default_rng(0)
    prior = rng.integers(40, size=(2, 4, 4))
    x = np.concatenate([prior == np.arange(40)[:, None, None, None], rng.random((1, 2, 4, 4))]).astype(np.float32)
    network = Network.random(Architecture(41, 40, (16, 32), (3, 3), 2, 1.5), rng)
    assert np.array_equal(predict(network, x).argmax(axis=0), prior)


def test_the_loss_is_least_for_the_truth_and_blind_to_the_unknown():
    truth, known = (
        torch.randint(3, (2, 1, 8, 8), generator=torch.Generator().manual_seed(0)),
        torch.ones(2, 1, 8, 8) > 0,
    )
    right = 20.0 * torch.nn.functional.one_hot(truth).movedim(-1, 1)
    assert segmentation_loss(right, truth, known) < 0.01 < 1 < segmentation_loss(right.roll(1, 1), truth, known)
    known[0] = False
    spoiled = torch.cat([right[:1].roll(1, 1), right[1:]])
    assert segmentation_loss(spoiled, truth, known) == pytest.approx(float(segmentation_loss(right, truth, known)))


def test_orthogonalising_evens_the_singular_values_and_keeps_the_vectors():
    rng = np.random.default_rng(0)
    matrices = [
        rng.standard_normal((32, n), np.float32) * np.geomspace(0.05, 1, 32, dtype="f")[:, None] for n in (432, 64)
    ]
    for matrix, found in zip(matrices, orthogonalised([torch.from_numpy(one) for one in matrices]), strict=True):
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
        assert np.allclose(left.T @ found.numpy() @ right.T, np.eye(32), atol=0.35)


def draw(rng, teacher=None):
    x = np.zeros((2, 3, 4, 8, 8), np.float32)
    x[:, 2], known = rng.normal(size=(2, 4, 8, 8)), rng.random((2, 4, 8, 8)) < 0.4
    truth = ndimage.shift(x[:, 2], (0, 0, 1, 0), order=0) > 0.3
    return Batch(x, (truth & known).astype(np.uint8), known)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_it_learns_a_rule_that_needs_the_neighbours_and_ignores_the_unknown(bfloat16):
    trainer = Trainer(Network.random(PLANES, np.random.default_rng(0)), steps=120, device=CPU)
    trainer.bfloat16 = bfloat16
    network, batch = trainer.run(draw), draw(np.random.default_rng(999))
    found = predict(network, batch.inputs[0]).argmax(axis=0)
    assert np.mean(found[batch.known[0]] == batch.truth[0][batch.known[0]]) > 0.9
    assert len(trainer.losses) == 120
    assert np.mean(trainer.losses[-10:]) < 0.5 * np.mean(trainer.losses[:10])


@pytest.mark.parametrize("start", [[0, 0, 0, 0], [0.5, -1, 0, 0]])
def test_offsets_undo_a_known_bias_and_spare_a_class_that_is_never_seen(start):
    rng, bias = np.random.default_rng(0), np.array([-1, 1.5, -0.5, 0])
    scores = rng.normal(0, 2, (4, 40_000)) - np.array([0, 0, 0, 40])[:, None]
    truth = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
    offsets = class_offsets(special.softmax(scores + (bias + start)[:, None], axis=0), truth, np.float32(start))
    assert offsets == pytest.approx(-bias, abs=0.06)


def test_a_class_gets_the_volume_that_it_has_in_the_plain_batches():
    def noisy(rng, teacher=None, share=0.3):
        x, truth = np.zeros((4, 3, 4, 8, 8), np.float32), rng.random((4, 4, 8, 8)) < share
        x[:, 2] = 2 * truth + rng.normal(size=truth.shape)
        return Batch(x, truth.astype(np.uint8), np.ones_like(truth))

    plain, unseen = ([noisy(np.random.default_rng([part, n]), share=0.1) for n in range(20)] for part in (1, 2))

    def volume_ratio(plain):
        trainer = Trainer(Network.random(PLANES, np.random.default_rng(0)), steps=40, device=CPU)
        network = UNet(trainer.run(noisy, plain=plain))
        return sum(network.predict(one.inputs)[:, 1].sum() for one in unseen) / sum(one.truth.sum() for one in unseen)

    assert volume_ratio([]) > 1.5
    assert volume_ratio(plain) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("planes", [2, 4, 6, 8])
def test_gradients_in_bfloat16_are_those_in_float32_however_few_the_planes(planes):
    rng = np.random.default_rng(0)
    module, x = UNet(with_random_head(VOLUMES, rng)), torch.from_numpy(rng.random((2, 3, planes, 8, 8), np.float32))
    gradients = []
    for enabled in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            scores = module(x)
        gradients.append(torch.autograd.grad(scores.square().sum(), list(module.weights)))
    assert all((a - b).norm() < 0.15 * a.norm() for a, b in zip(*gradients, strict=True))


def test_neither_threads_nor_pauses_change_the_weights():
    networks = []
    try:
        for count, pauses in ((1, []), (3, [0.5])):
            sesamoid.set_threads(count)
            trainer = Trainer(Network.random(VOLUMES, np.random.default_rng(0)), steps=6, device=CPU)
            networks.append([trainer.run(draw, until=until) for until in (*pauses, 1)][-1])
    finally:
        sesamoid.set_threads(None)
    assert all(np.array_equal(a.weights, b.weights) for a, b in zip(*(one.layers for one in networks), strict=True))


def test_a_gpu_is_taken_if_there_is_one_and_named_if_there_is_not(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert (choose_device("auto").type, choose_device("cpu").type) == ("cuda", "cpu")
    with pytest.raises(sesamoid.InputError, match="no mps device"):
        choose_device("mps")


def test_altering_a_tissue_leaves_the_rest_alone():
    rng, where = np.random.default_rng(0), np.zeros((1, 20, 20), bool)
    image, where[:, 5:15, 5:15] = np.full((2, 1, 20, 20), 0.5, np.float32), True
    changes = np.array([augment.altered_tissue(image, where, rng) - image for _ in range(30)])
    assert not changes[..., :4, :].any()
    assert changes[..., 10, 10].min() < -0.25 < 0.25 < changes[..., 10, 10].max()
    where[:, 8:] = False
    assert augment.altered_tissue(image, where, rng) is image  # a sheet that changed so would be a hole


def test_an_erased_structure_keeps_none_of_its_own_looks_and_the_rest_stays():
    rng, where = np.random.default_rng(0), np.zeros((1, 20, 20), bool)
    where[:, 5:15, 5:15] = True
    image = rng.random((2, 1, 20, 20), np.float32)
    for seed in range(10):
        one, other = (augment.erased(given, where, np.random.default_rng(seed)) for given in (image, image + where))
        assert np.array_equal(one, other)
        assert np.array_equal(one[:, ~where], image[:, ~where])


def test_a_swelling_stays_in_plane_and_never_folds():
    fields = [augment.swelling((1, 48, 48), np.random.default_rng(seed)) for seed in range(30)]
    stretches = np.array([1 + np.diff(field[1, 0], axis=0) for field in fields])
    assert not np.any([field[0] for field in fields])
    assert 0.45 < stretches.min() < 0.7 < 1.3 < stretches.max() < 1.55
