"""Trains a model from a sample of vectors."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from nearkin.arrays import Array, Floats, Metric, squared_lengths
from nearkin.errors import Invalid
from nearkin.quantize.methods.pq import Plain
from nearkin.quantize.model import Model
from nearkin.quantize.options import FEWEST_ROWS, FEWEST_ROWS_PER_SMALL_LIST, TrainingOptions
from nearkin.quantize.partition import (
    list_radii,
    train_grouped_inverted_file,
    train_inverted_file,
    train_multi_index,
)
from nearkin.quantize.quantizer import CODEBOOK_ROWS, CodeSpec, Progress, TrainingSet
from nearkin.quantize.rotation import Spectrum
from nearkin.quantize.space import Space, checked_vectors
from nearkin.quantize.training.holdout import distinct, is_held_out
from nearkin.quantize.training.ranking import fit_estimator
from nearkin.quantize.training.report import Report, make_report

# Small lists pay for a closer fit to the very rows that they will hold.
ROWS_PER_LIST, ROWS_PER_SMALL_LIST = 32, 48
# Past this many lists they are put in groups, and a query ranks only those of the nearest groups.
# That makes small lists pay. Large ones are ranked exactly for as long as that is affordable.
MOST_UNGROUPED_SMALL_LISTS, MOST_UNGROUPED_LISTS = 256, 4096
MOST_HELD_OUT = 8192
MOST_SAMPLE_VALUES = 2**27
_BYTES_PER_SAMPLE_VALUE = 16  # the sample, its points and residuals, and one passing copy


class Trained(NamedTuple):
    model: Model
    options: TrainingOptions  # with nothing left out
    distortion: float  # mean squared error per held-out vector, in the data's own units
    losses: list[float]  # on the training rows, after each round
    training_rows: int
    held_out_rows: int
    report: Report


def sample_size(
    dimension: int, rows: int, options: TrainingOptions, most_bytes: float = math.inf
) -> int:
    """How many of `rows` vectors are worth reading to train on, within this much memory."""
    lists = options.choose_lists(dimension, rows, rows)
    per_list = max(
        ROWS_PER_SMALL_LIST if options.spills else ROWS_PER_LIST, options.method.rows_per_list
    )
    useful = max(CODEBOOK_ROWS, per_list * lists) * 8 // 7
    needed = FEWEST_ROWS_PER_SMALL_LIST * lists * 8 // 7
    fitting = max(
        most_bytes / (_BYTES_PER_SAMPLE_VALUE * dimension), 2 * max(options.lists or 0, FEWEST_ROWS)
    )
    return int(min(rows, useful, max(MOST_SAMPLE_VALUES // dimension, needed), fitting))


def train(vectors: Array, metric: Metric = "cosine", **options: Any) -> Trained:
    """Trains as the service would for an index of these vectors, given the same options."""
    rows = checked_vectors(vectors, metric)
    try:
        chosen = TrainingOptions(**options)
    except ValidationError as error:
        problems = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
        raise Invalid("; ".join(problems)) from None
    count, dimension = rows.shape
    chosen.check(dimension, metric, count)
    if (wanted := sample_size(dimension, count, chosen)) < count:
        rows = rows[np.random.default_rng(chosen.seed or 0).choice(count, wanted, replace=False)]
    return train_model(rows, metric, chosen, count)


def train_model(
    vectors: Array,
    metric: Metric,
    options: TrainingOptions,
    expected_rows: int,
    progress: Progress = lambda done: None,
    simd: str | None = None,
) -> Trained:
    """The model is for an index of `expected_rows`, which the instruction set `simd` searches."""
    spec = options.code_spec(vectors.shape[1], metric)._replace(simd=simd)
    with threadpool_limits(1, "blas"):
        return _train(
            vectors.astype(np.float32, copy=False), spec, options, expected_rows, progress
        )


def _train(
    vectors: Floats,
    spec: CodeSpec,
    options: TrainingOptions,
    expected_rows: int,
    progress: Progress,
) -> Trained:
    def stage(start: float, stop: float) -> Progress:
        return lambda done: progress(start + (stop - start) * done)

    seed, method, dimension = options.seed or 0, options.method, vectors.shape[1]
    rng, metric = np.random.default_rng(seed), spec.metric
    space, points, held_out = _set_aside(vectors, metric, rng)
    lists = options.choose_lists(dimension, expected_rows, len(points))
    train_lists = train_inverted_file
    if spec.partition == "multi_index":
        train_lists = train_multi_index
    elif lists > (MOST_UNGROUPED_SMALL_LISTS if options.spills else MOST_UNGROUPED_LISTS):
        train_lists = train_grouped_inverted_file
    partition = train_lists(points, lists, space, rng, stage(0, 0.25))
    # With nothing held out, every distinct vector is a training row and stands for itself.
    rows = partition.split(points, space)
    validation = partition.split(held_out, space) if len(held_out) else rows

    spectrum = Spectrum.of(rows.residuals[:CODEBOOK_ROWS])
    shape, subset = method.shape(spec, spectrum), validation.take(slice(MOST_HELD_OUT // 2))
    data = TrainingSet(rows, subset, lists, spectrum, spec.rotation, *shape, rng, stage(0.25, 0.4))
    plain = Plain.train(data)[0]
    data = replace(data, plain=plain, progress=stage(0.4, 0.9))
    quantizer, losses = (plain, []) if method is Plain else method.train(data)

    radii = list_radii(rows.lists, squared_lengths(rows.residuals), lists)
    model = Model(space, partition, radii, quantizer, noise=0, spill=options.spills)
    products = model.quantize(validation.points).products
    error = float(products.errors().mean(dtype=np.float64))
    lost = min(0.9, error / max(float(products.residual.mean()), 1e-12))
    estimator, bias = fit_estimator(model, points, validation.points)
    model = replace(model, noise=float(np.sqrt(lost / (1 - lost) / dimension)), estimator=estimator)
    chosen = TrainingOptions(
        quantizer=method.name,
        rotation=spec.rotation,
        subquantizers=quantizer.subquantizers,
        bits=quantizer.bits,
        partition=spec.partition,
        lists=lists,
        spill=options.spills,
        seed=seed,
    )
    report, units = make_report(model, data, plain.distortion(validation), bias), space.scale**2
    losses = [loss * units for loss in losses]
    return Trained(model, chosen, error * units, losses, len(points), len(held_out), report)


def _set_aside(
    vectors: Floats, metric: Metric, rng: np.random.Generator
) -> tuple[Space, Floats, Floats]:
    """The model's space, and in it the distinct rows to train on and to validate on, shuffled."""
    shuffled = rng.permutation(distinct(vectors))
    aside = is_held_out(vectors)[shuffled]
    if aside.all():  # only among a handful of distinct vectors
        aside[:] = False
    kept, held_out = shuffled[~aside], shuffled[aside][:MOST_HELD_OUT]
    space = Space.fit(vectors[kept[:CODEBOOK_ROWS]], metric)
    return space, space.enter(vectors[kept]), space.enter(vectors[held_out])
