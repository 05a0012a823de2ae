"""Reproduces reference figures for product quantization, on image patches. Means of three seeds."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from bench.quick import sized
from bench.report import Report, table
from nearkin.arrays import Array, Floats
from nearkin.quantize.rotation import Spectrum
from tests.support import patches

_SEEDS, _SLICES = range(sized(3, quick=1)), 8
# Field, then Camera.
_REFERENCE = {
    "natural order (`identity`)": (patches.FIELD_DISTORTION["identity"], 0.1099),
    "random permutation": (10.71, 0.1463),
    "principal axes, sorted": (15.37, 0.1597),
    "`random`": (patches.FIELD_DISTORTION["random"], 0.1535),
    "principal axes, greedy on products": (2.055, 0.1064),
    "principal axes, greedy on sums": (1.451, 0.0591),
    "`parametric`": (patches.FIELD_DISTORTION["parametric"], 0.0569),
    "`learned`": (patches.FIELD_DISTORTION["learned"], 0.0547),
    "Gaussian: the minimum over rotations": (0.711, 0.0240),
    "Gaussian: Shannon, 64 bits": (0.714, 0.0241),
}


def camera(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Training patches come from the even bands of 64 rows, and test patches from the odd."""
    from skimage import data as photographs

    bands = photographs.camera().reshape(8, 64, 512) / 255
    training = patches.draw_patches(bands[0::2], patches.TRAINING_PATCHES, rng)
    test = patches.draw_patches(bands[1::2], patches.TEST_PATCHES, rng)
    return training - training.mean(0), test - training.mean(0)


def _drawn(make: Callable[[np.random.Generator], tuple[Floats, Floats]], seed: int) -> list[Floats]:
    training, test = make(np.random.default_rng(seed))
    return sized([training, test], quick=[training[:300], test[:1100]])


def _greedy(variances: Array, load: Callable[[Array], float]) -> list[int]:
    """Gives each axis, largest first, to the slice with room whose load is least."""
    slices: list[list[int]] = [[] for _ in range(_SLICES)]
    for axis in range(len(variances)):
        with_room = [axes for axes in slices if len(axes) < len(variances) // _SLICES]
        min(with_room, key=lambda axes: load(variances[axes])).append(axis)
    return [axis for axes in slices for axis in axes]


def _by_rotation(training: Floats, test: Floats, seed: int) -> list[float]:
    """In the order of _REFERENCE."""
    spectrum = Spectrum.of(training - training.mean(0))

    def served(rotation: str) -> float:
        return patches.distortion(patches.fit(training, rotation=rotation, seed=seed).model, test)

    def after(matrix: Array) -> float:
        model = patches.fit(training @ matrix, quantizer="pq", seed=seed).model
        return patches.distortion(model, test @ matrix)

    learned = patches.fit(training, seed=seed)
    return [
        served("identity"),
        after(np.random.default_rng(seed).permutation(np.eye(64))),
        after(spectrum.axes),
        served("random"),
        after(spectrum.axes[:, _greedy(spectrum.variances, np.prod)]),
        after(spectrum.axes[:, _greedy(spectrum.variances, np.sum)]),
        served("parametric"),
        patches.distortion(learned.model, test),
        learned.report.gaussian.best_rotation,
        learned.report.gaussian.shannon,
    ]


def _beside(found: float, reference: float) -> str:
    return f"{found:#.4g} ({found / reference - 1:+.1%} on {reference:g})"


def reproduce(report: Report) -> None:
    rotations, shapes, errors = [], defaultdict(list), []
    for seed in _SEEDS:
        field, photo = (
            _drawn(make, seed) for make in (patches.field, sized(camera, patches.field))
        )
        rotations.append([_by_rotation(*field, seed), _by_rotation(*photo, seed)])
        for total, widths in patches.FIELD_BY_SHAPE.items():
            for bits in widths:
                shape = {"subquantizers": total // bits, "bits": bits, "seed": seed}
                model = patches.fit(field[0], quantizer="pq", **shape).model
                shapes[total, bits].append(patches.distortion(model, field[1]))
        model = patches.fit(field[0], quantizer="pq", seed=seed).model
        errors.append(list(patches.distance_errors(model, *field).values()))

    pairs = zip(_REFERENCE.items(), np.mean(rotations, 0).T, strict=True)
    rows = [[name, *map(_beside, found, reference)] for (name, reference), found in pairs]
    report.show("rotations", table(["8 subquantizers of 8 bits", "Field", "Camera"], rows))
    rows = [
        [f"{total} bits", *(_beside(np.mean(shapes[total, b]), r) for b, r in widths.items())]
        for total, widths in patches.FIELD_BY_SHAPE.items()
    ]
    report.show("shapes", table(["Field, no rotation", "8 bits each", "4", "2", "1"], rows))
    rows = [
        [name, *(f"{f:.2f} ({r:g})" for f, r in zip(found, reference, strict=True))]
        for (name, reference), found in zip(
            patches.FIELD_ERRORS.items(), np.mean(errors, 0), strict=True
        )
    ]
    report.show("errors", table(["Field, no rotation", "Bias", "Standard deviation"], rows))
