"""A model as named arrays, and as the .npz archive of them that users download."""

from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.quantize.codes.estimator import Estimator
from nearkin.quantize.methods import METHODS
from nearkin.quantize.model import Model
from nearkin.quantize.partition import Partition
from nearkin.quantize.space import Space

File = str | PathLike[str] | IO[bytes]

# What a model of format 1 leaves out.
_BEFORE_GROUPS: dict[str, Array] = {
    "group_starts": np.empty(0, np.uint32),
    "spill": np.zeros(1, np.uint8),
}


def model_arrays(model: Model) -> dict[str, Array]:
    quantizer = model.quantizer
    return {
        field.name: np.asarray(getattr(quantizer, field.name)) for field in fields(quantizer)
    } | {
        "quantizer": np.array([quantizer.name]),
        "metric": np.array([model.space.metric]),
        "mean": model.space.mean,
        "scale": np.array([model.space.scale]),
        "centroids": model.partition.centroids,
        "side": np.array([model.partition.side]),
        "group_starts": model.partition.group_starts,
        "spill": np.array([model.spill], np.uint8),
        "radii": model.radii,
        "noise": np.array([model.noise]),
        "estimator": np.array(model.estimator, np.float64),
    }


def model_from(arrays: Mapping[str, Array]) -> Model:
    if (name := arrays["quantizer"].item()) not in METHODS:
        raise Invalid(f"this Nearkin has no quantizer named {name!r}; upgrade Nearkin")
    stored: dict[str, Any] = {field.name: arrays[field.name] for field in fields(METHODS[name])}
    arrays = {**_BEFORE_GROUPS, **arrays}
    return Model(
        Space(arrays["metric"].item(), arrays["mean"], arrays["scale"].item()),
        Partition(arrays["centroids"], arrays["side"].item(), arrays["group_starts"]),
        arrays["radii"],
        METHODS[name](**stored | {"bounds": arrays["bounds"].tolist()}),
        arrays["noise"].item(),
        Estimator(*arrays["estimator"].tolist()),
        bool(arrays["spill"].item()),
    )


def save(model: Model, file: File) -> None:
    if isinstance(file, str | PathLike):  # given a name, numpy would add .npz to it
        with Path(file).open("wb") as opened:
            return save(model, opened)
    return np.savez(file, allow_pickle=False, **model_arrays(model))


def load(file: File) -> Model:
    """Reads what `save` wrote, or what `GET /v1/indexes/{name}/model` returned."""
    try:
        with np.load(file) as archive:
            return model_from(archive)
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise Invalid(f"{file} is not a whole Nearkin model in .npz form") from error
