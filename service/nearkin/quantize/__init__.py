"""The mathematics of quantization: arrays in, arrays out. docs/library.md shows its use."""

from nearkin.quantize.archive import load, save
from nearkin.quantize.distances import Distances
from nearkin.quantize.model import Encoded, Model
from nearkin.quantize.polysemous import hamming, renumber
from nearkin.quantize.training import Trained, train
from nearkin.quantize.unequal import UnequalBits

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
