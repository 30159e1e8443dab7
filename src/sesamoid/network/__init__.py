"""A small 3D U-Net that trains in a minute or two on a CPU, kept as plain arrays."""

from sesamoid.network.layout import Layout
from sesamoid.network.learning import Patch, fit, probabilities
from sesamoid.network.unet import CLASSES, UNet

__all__ = ["CLASSES", "Layout", "Patch", "UNet", "fit", "probabilities"]
