"""The training loop, with an averaged copy of the network as the teacher of unlabelled patches."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from sesamoid.compute import Progress, each, no_progress
from sesamoid.errors import InputError
from sesamoid.network.balance import class_offsets
from sesamoid.network.loss import segmentation_loss
from sesamoid.network.muon import Muon
from sesamoid.network.unet import UNet, has_bfloat16, one_thread
from sesamoid.network.weights import Array, Batch, Network

# A batch is always cut into so many shards, each on one thread, and their gradients are added in order.
_SHARDS = 2
_RATE, _DECAY = 0.02, 0.06  # of Muon
_ADAM_RATE, _ADAM_BETAS = 0.005, (0.9, 0.99)  # for the biases and the last layer
_WARM_UP_STEPS = 20
_FALLING_SHARE = 2 / 3  # of the steps, over which the rate falls to zero
_TEACHER_MEMORY = 0.98
_LEAST_VARIANCE = 1e-4
_BALANCE_STEPS = 250  # the bias shrinks as the network learns, and the teacher must not pass it on


Teacher = Callable[[Array], Array]
"""Takes inputs (patch, channel, i, j, k) to probabilities (patch, class, i, j, k)."""
Draw = Callable[[np.random.Generator, Teacher], Batch]


def choose_device(name: str) -> torch.device:
    """Return the device called "cpu", "cuda" or "mps", or for "auto" a GPU if there is one."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, there in present.items() if there))
    if not present[name]:
        raise InputError(f"PyTorch finds no {name} device here. Use --device cpu, or install a build that has it.")
    return torch.device(name)


Statistics = dict[int, Tensor]
"""By layer, the mean and the inverse spread (2, channel) of a shard's outputs."""


class Trainer:
    """Trains a network for `steps` steps in all, in as many runs as the caller likes. `losses` has one a step.

    Planes are trained with batch normalisation, which is folded into the weights that the teacher averages. A shard
    holds too few volumes for it.
    """

    def __init__(self, start: Network, *, steps: int, device: torch.device, seed: int = 0) -> None:
        self.steps, self.device, self.seed, self.losses = steps, device, seed, list[float]()
        self.bfloat16 = has_bfloat16(device)
        self.student = UNet(start).to(device)
        self.teacher = UNet(start).to(device).requires_grad_(False)
        *self.hidden, head = self.student.weights
        normalised = [
            n for n, layer in enumerate(start.layers[:-1]) if layer.bias.ndim == 1 and start.architecture.planar
        ]
        self.gains = {n: torch.ones_like(self.student.biases[n], requires_grad=True) for n in normalised}
        self.others = [head, *self.student.biases, *self.gains.values()]
        self.muon = Muon(self.hidden)
        self.moments = [(torch.zeros_like(tensor), torch.zeros_like(tensor)) for tensor in self.others]
        self.offsets = torch.zeros_like(self.teacher.biases[-1])

    def run(
        self, draw: Draw, *, until: float = 1.0, plain: Sequence[Batch] = (), progress: Progress = no_progress
    ) -> Network:
        """Train on shards from `draw` until that share of the steps is done, and return the averaged network.

        That network is the teacher. It is kept `balanced` on any `plain` batches.
        """
        end = round(until * self.steps)
        with one_thread():
            for step in range(len(self.losses), end):
                self._advance(draw, step)
                if plain and (end - 1 - step) % _BALANCE_STEPS == 0:
                    self.balanced(plain)
                progress("Training the network", step + 1, self.steps)
        return self.teacher.export()

    def balanced(self, batches: Sequence[Batch]) -> Network:
        """Offset the averaged network's scores, so that each class has its true volume in `batches`, and return it."""
        found = each(lambda batch: self.teacher.predict(batch.inputs).swapaxes(0, 1)[:, batch.known], batches)
        truth = np.concatenate([batch.truth[batch.known] for batch in batches])
        fitted = class_offsets(np.concatenate(found, axis=1), truth, self.offsets.cpu().numpy())
        offsets = torch.from_numpy(fitted).to(self.device)
        self.teacher.biases[-1].add_(offsets - self.offsets)
        self.offsets = offsets
        return self.teacher.export()

    def _advance(self, draw: Draw, step: int) -> None:
        seeds = [(self.seed, step, shard) for shard in range(_SHARDS)]
        losses, shards, statistics = zip(*each(lambda seed: self._gradients(draw, seed), seeds), strict=True)
        self.losses.append(sum(losses) / _SHARDS)
        gradients = [sum(rest, first) for first, *rest in zip(*shards, strict=True)]
        pace = min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / self.steps) / _FALLING_SHARE)

        def update(group: list[int] | None) -> None:
            with one_thread():
                if group:
                    self.muon.step(group, gradients, rate=pace * _RATE, decay=_DECAY)
                else:
                    self._adam(gradients[len(self.hidden) :], step, pace * _ADAM_RATE)

        self._average(statistics, step)
        each(update, [*self.muon.groups, None])

    @torch.no_grad()
    def _average(self, statistics: tuple[Statistics, ...], step: int) -> None:
        """Move the teacher towards the network that the student has just been."""
        share = max(1 - _TEACHER_MEMORY, 4 / (step + 4))  # at first the average forgets the untrained network quickly
        for number, (weights, bias) in enumerate(zip(self.student.weights, self.student.biases, strict=True)):
            if number in self.gains:
                mean, inverse_spread = torch.stack([shard[number] for shard in statistics]).mean(dim=0)
                scale = self.gains[number] * inverse_spread
                weights, bias = weights * scale[:, None, None, None], bias - mean * scale
            elif number == len(self.hidden):
                bias = bias + self.offsets
            self.teacher.weights[number].lerp_(weights, share)
            self.teacher.biases[number].lerp_(bias, share)

    def _gradients(self, draw: Draw, seed: tuple[int, ...]) -> tuple[float, tuple[Tensor, ...], Statistics]:
        statistics: Statistics = {}

        def normalise(number: int, x: Tensor, bias: Tensor) -> Tensor:
            x, *found = torch.native_batch_norm(x, self.gains[number], bias, None, None, True, 0.0, _LEAST_VARIANCE)
            statistics[number] = torch.stack(found).detach()
            return x

        with one_thread():
            batch = draw(np.random.default_rng(seed), self.teacher.predict)
            inputs, truth, known = (torch.from_numpy(array).to(self.device) for array in batch)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                scores = self.student(inputs, normalise if self.gains else None)
            loss = segmentation_loss(scores, truth, known)
            return loss.item(), torch.autograd.grad(loss, [*self.hidden, *self.others]), statistics

    @torch.no_grad()
    def _adam(self, gradients: list[Tensor], step: int, rate: float) -> None:
        """Take a step of Adam. `torch.optim` would import the compiler, which takes longer than a short training."""
        for tensor, gradient, (mean, square) in zip(self.others, gradients, self.moments, strict=True):
            mean.lerp_(gradient, 1 - _ADAM_BETAS[0])
            square.lerp_(gradient.square(), 1 - _ADAM_BETAS[1])
            spread = square.div(1 - _ADAM_BETAS[1] ** (step + 1)).sqrt_().add_(1e-12)
            tensor.addcdiv_(mean, spread, value=-rate)
