"""The mathematics of quantization: arrays in, arrays out. docs/library.md shows its use."""

from nearkin.quantize.archive import load, save
from nearkin.quantize.extras.distances import Distances
from nearkin.quantize.extras.polysemous import hamming, renumber
from nearkin.quantize.extras.unequal import UnequalBits
from nearkin.quantize.model import Encoded, Model
from nearkin.quantize.training import Trained, train

__all__ = [
    "Distances",
    "Encoded",
    "Model",
    "Trained",
    "UnequalBits",
    "hamming",
    "load",
    "renumber",
    "save",
    "train",
]
