"""Product quantization after a rotation (Ge, He, Ke, Sun 2013; Norouzi and Fleet 2013)."""

from typing import Self

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Floats, squared_lengths
from nearkin.quantize.codes.corrections import round_scales
from nearkin.quantize.kmeans import (
    assign,
    draw_centres,
    even_bounds,
    lloyd,
    move_centres,
    train_codebooks,
)
from nearkin.quantize.partition import list_radii
from nearkin.quantize.quantizer import CODEBOOK_ROWS, Losses, Quantizer, TrainingSet
from nearkin.quantize.rotation import (
    ROTATION_ROWS,
    LearnedRotation,
    allocate_axes,
    multiply,
    random_rotation,
)

MOST_ROUNDS = 24


class Optimized(Quantizer):
    name = "opq"
    rotations = ("learned", "parametric", "random", "identity")

    @classmethod
    def train(cls, data: TrainingSet) -> tuple[Self, Losses]:
        if data.rotation != "learned":
            return cls.train_without_gains(data)
        best, losses = _learn(data)
        radii = list_radii(data.rows.lists, squared_lengths(data.rows.residuals), data.lists)
        typical = np.sqrt(np.square(radii[data.rows.lists]).mean())
        gained = cls._refined(best, data, round_scales((radii / typical).clip(1 / 4, 4)))
        if gained.distortion(data.held_out) <= best.distortion(data.held_out):
            return gained, losses
        return cls._refined(best, data, best.gains), losses

    @classmethod
    def _refined(cls, start: Quantizer, data: TrainingSet, gains: Floats) -> Self:
        # Narrow rows are cheap enough to refine on more of them.
        rows = data.rows.take(slice(max(CODEBOOK_ROWS, 5 * 2**22 // len(start.rotation))))
        rotated = start.rotate(rows.residuals)
        rotated /= gains.take(rows.lists, mode="clip")[:, None]
        codebooks = lloyd(rotated, start.codebooks, start.bounds, 8, data.rng)
        return cls(start.rotation, start.bounds, codebooks, gains=gains)

    @classmethod
    def train_without_gains(cls, data: TrainingSet) -> tuple[Self, Losses]:
        """The form that other methods start from."""
        rows, rng = data.rows.residuals[:CODEBOOK_ROWS], data.rng
        if data.rotation == "learned":
            best, losses = _learn(data)
            return cls._refined(best, data, best.gains), losses
        dimension = rows.shape[1]
        rotation, bounds = np.eye(dimension), even_bounds(dimension, data.subquantizers)
        if data.rotation == "parametric":
            rotation, bounds = parametric_start(data)
        elif data.rotation == "random":
            rotation = random_rotation(dimension, rng)
        rotated = multiply(rows, rotation[:, : bounds[-1]])
        codebooks = train_codebooks(rotated, bounds, data.bits, rng, data.progress)
        return cls(rotation.astype(np.float32), bounds, codebooks), []


def parametric_start(data: TrainingSet) -> tuple[Array, list[int]]:
    """Principal axes, balanced over the slices, less those that would get next to no bits.

    An axis along which the centroids differ is kept, since lists are chosen on the coded axes.
    """
    spectrum, slices, some = data.spectrum, data.subquantizers, data.rows.take(slice(2048))
    variances, dimension = spectrum.variances, len(spectrum.variances)
    level = spectrum.water_level(slices * data.bits)
    spread = variances + (multiply(some.points - some.residuals, spectrum.axes) ** 2).mean(0)
    ranked, coded = np.argsort(-spread, kind="stable"), dimension
    # With fewer rows, small variances are an artefact of the sample.
    if len(data.rows.points) >= 8 * dimension:
        worthwhile = int((spread > 2 * level).sum())
        coded = min(dimension, slices * max(1, -(-worthwhile // slices)))
    bounds = even_bounds(coded, slices)
    order = allocate_axes(np.maximum(variances[ranked[:coded]], level), bounds, data.bits)
    return spectrum.axes[:, np.concatenate([ranked[order], ranked[coded:]])], bounds


class Alternation:
    """Alternates a k-means step with a Procrustes step. Neither can raise the training loss."""

    def __init__(self, rows: Floats, start: Quantizer, rng: np.random.Generator) -> None:
        self._rng, self._bounds, self._codebooks = rng, start.bounds, start.codebooks
        self._learned = LearnedRotation(rows, start.rotation, start.bounds)
        self.losses: Losses = []

    def step(self) -> None:
        rotated, bounds = self._learned.rotated, self._bounds
        codes = assign(rotated, self._codebooks, bounds)
        self._codebooks = move_centres(rotated, codes, self._codebooks, bounds, self._rng)
        rebuilt = _native.reconstruct(self._codebooks, codes, bounds)
        self.losses.append(self._learned.align_to(rebuilt))

    def quantizer(self) -> Optimized:
        return Optimized(self._learned.rotation.astype(np.float32), self._bounds, self._codebooks)


def _learn(data: TrainingSet) -> tuple[Quantizer, Losses]:
    """Follows the better of two starts, the parametric and plain PQ, until held-out rows stop
    gaining. It keeps the best seen, so it cannot lose to either."""
    rows, rng = data.rows.residuals[:ROTATION_ROWS], data.rng
    rotation, bounds = parametric_start(data)
    rotated = multiply(rows, rotation[:, : bounds[-1]])
    codebooks = lloyd(rotated, draw_centres(rotated, 2**data.bits, rng), bounds, 4, rng)
    starts: list[Quantizer] = [Optimized(rotation.astype(np.float32), bounds, codebooks)]
    starts += [data.plain] if data.plain else []
    stride = 3 if len(rows) >= 16 * rows.shape[1] else 1  # few rows are overfitted at once
    best, least, best_losses = starts[0], np.inf, Losses()

    def evaluate(quantizer: Quantizer, losses: Losses) -> float:
        nonlocal best, least, best_losses
        distortion = _distortion(quantizer, data.held_out.residuals)
        if distortion < least:
            best, least, best_losses = quantizer, distortion, list(losses)
        return distortion

    def advance(run: Alternation) -> float:
        for _ in range(stride):
            run.step()
        return evaluate(run.quantizer(), run.losses)

    # A start that is far behind does not catch up, and each round is dear at high dimensions.
    opening = [evaluate(start, []) for start in starts]
    runs = [
        Alternation(rows, start, rng)
        for start, distortion in zip(starts, opening, strict=True)
        if distortion <= 1.07 * min(opening)
    ]
    last, run = min(((advance(run), run) for run in runs), key=lambda pair: pair[0])
    while len(run.losses) < MOST_ROUNDS:
        data.progress(len(run.losses) / MOST_ROUNDS)
        before, last = last, advance(run)
        if last >= before * (1 - 0.001 * stride):
            break
    return best, best_losses


def _distortion(quantizer: Quantizer, residuals: Floats) -> float:
    """As Quantizer.distortion, in a third of the multiplications."""
    rotated, codebooks, bounds = quantizer.rotate(residuals), quantizer.codebooks, quantizer.bounds
    errors = rotated - _native.reconstruct(codebooks, assign(rotated, codebooks, bounds), bounds)
    dropped = np.maximum(squared_lengths(residuals) - squared_lengths(rotated), 0)
    return float((dropped + squared_lengths(errors)).mean(dtype=np.float64))


METHOD = Optimized
