"""What a training found out about its own result. Squared sizes are in the data's own units."""

from itertools import pairwise

import numpy as np
from pydantic import BaseModel, Field

from nearkin.arrays import Array
from nearkin.quantize.kmeans import even_bounds
from nearkin.quantize.model import Model
from nearkin.quantize.quantizer import TrainingSet
from nearkin.quantize.training import ranking

_MEASURED_ROWS = 4096


class Gaussian(BaseModel):
    """The distortion of Gaussian residuals with this covariance. On other data, only a guide."""

    this_split: float | None = Field(description="At best, with this rotation and these slices")
    best_rotation: float = Field(description="The least of that over all rotations")
    shannon: float = Field(description="At best, with any code of as many bits")


class Bias(BaseModel):
    """For the median query, the error of its ten least estimates as a share of the truth: the
    squared distance or, under dot, the inner product."""

    uncorrected: float = Field(description="Of the distance to the decoded vector")
    corrected: float = Field(description="Of the estimates that searches return")


class ListBalance(BaseModel):
    """Among the training rows."""

    smallest: int
    median: int
    largest: int
    imbalance: float = Field(description="A row's list, on average, over a list of even size")


class Report(BaseModel):
    training_distortion: float
    plain_pq_distortion: float = Field(description="Held out, with the same lists and code shape")
    variances_before: list[float] = Field(description="Per subspace, with no rotation")
    variances_after: list[float] = Field(description="Empty if there is no one set of subspaces")
    gaussian: Gaussian
    bias: Bias
    list_balance: ListBalance


def make_report(model: Model, data: TrainingSet, plain_error: float, bias: ranking.Bias) -> Report:
    quantizer, spectrum, units = model.quantizer, data.spectrum, model.space.scale**2
    variances, dimension = units * spectrum.variances, len(spectrum.variances)
    bits = quantizer.subquantizers * quantizer.bits
    before, after, this_split = list[float](), list[float](), None
    if quantizer.has_subspaces:
        # Each is a square root of the covariance: the columns' products are its entries.
        natural = np.sqrt(variances)[:, None] * spectrum.axes.T
        rotated = natural @ quantizer.rotation[:, : quantizer.bounds[-1]]
        before = _variances(natural, even_bounds(dimension, quantizer.subquantizers))
        after = _variances(rotated, quantizer.bounds)
        slices = [rotated[:, start:stop] for start, stop in pairwise(quantizer.bounds)]
        this_split = max(float(variances.sum()) - sum(after), 0) + sum(
            _least_distortion(np.linalg.eigvalsh(part.T @ part), quantizer.bits) for part in slices
        )
    errors = model.quantize(data.rows.points[:_MEASURED_ROWS]).products.errors()
    sizes = np.bincount(data.rows.lists, minlength=model.lists)
    return Report(
        training_distortion=units * float(errors.mean(dtype=np.float64)),
        plain_pq_distortion=units * plain_error,
        variances_before=before,
        variances_after=after,
        gaussian=Gaussian(
            this_split=this_split,
            best_rotation=_least_distortion(variances, bits),
            shannon=spectrum.least_distortion(bits) * float(variances.sum()),
        ),
        bias=Bias(**bias._asdict()),
        list_balance=ListBalance(
            smallest=int(sizes.min()),
            median=int(np.median(sizes)),
            largest=int(sizes.max()),
            imbalance=float(np.square(sizes / sizes.sum()).sum() * len(sizes)),
        ),
    )


def _variances(root: Array, bounds: list[int]) -> list[float]:
    return [float(total) for total in np.add.reduceat(np.square(root).sum(0), bounds[:-1])]


def _least_distortion(eigenvalues: Array, bits: int) -> float:
    """Of one quantizer in w dimensions: w · 2^(-2 bits / w) · det^(1 / w)."""
    logs = np.log2(np.maximum(eigenvalues, 1e-300))
    return float(len(logs) * 2 ** (logs.mean() - 2 * bits / len(logs)))
