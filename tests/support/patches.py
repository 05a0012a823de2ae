"""8×8 patches of a Gaussian random field, and the figures that a quantizer should reach on them."""

import numpy as np

from nearkin import quantize

TRAINING_PATCHES, TEST_PATCHES = 20_000, 10_000

# Test distortion with 8 subquantizers of 8 bits and no lists, by rotation.
FIELD_DISTORTION = {"identity": 3.918, "random": 10.45, "parametric": 0.993, "learned": 0.993}
# With no rotation, by the code's bits and then each subquantizer's.
FIELD_BY_SHAPE = {
    32: {8: 6.66, 4: 13.11, 2: 17.67, 1: 25.50},
    64: {8: 3.91, 4: 6.06, 2: 10.26, 1: 23.63},
}
# The mean and the standard deviation of the error of a squared distance.
FIELD_ERRORS = {
    "ADC": (-4.62, 10.6),
    "SDC": (-9.23, 15.0),
    "ADC + cell error": (-1.13, 10.3),
    "SDC + cell errors": (-2.23, 14.6),
}


def draw_patches(images, count, rng):
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(images), (8, 8), (1, 2))
    places = windows.shape[:3]
    drawn = np.unravel_index(rng.choice(np.prod(places), count, replace=False), places)
    return windows[drawn].reshape(count, 64).astype(np.float32)


def field(rng):
    """White noise, blurred by 3 pixels along a line at 30° and by 1 across it, plus pixel noise."""
    y, x = np.mgrid[-12:13, -12:13]
    cos, sin = np.cos(np.pi / 6), np.sin(np.pi / 6)
    kernel = np.exp(-(((x * cos + y * sin) / 3) ** 2 + (y * cos - x * sin) ** 2) / 2)
    response = np.fft.rfft2(kernel / np.linalg.norm(kernel), (256, 256))
    images = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((6, 256, 256))) * response)
    images += 0.1 * rng.standard_normal(images.shape)
    training = draw_patches(images[:4], TRAINING_PATCHES, rng)
    return training, draw_patches(images[4:], TEST_PATCHES, rng)


def fit(rows, **options):
    shape = {"subquantizers": 8, "bits": 8, "partition": "none"}
    return quantize.train(rows, "l2", **shape | options)


def distortion(model, rows):
    lists, records, _ = model.encode(rows)
    return float(((model.decode(lists, records) - rows) ** 2).sum(1).mean())


def distance_errors(model, training, test):
    """As FIELD_ERRORS, for a thousand of the test patches against the others."""
    queries, rows, distances = test[:1000], test[1000:], quantize.Distances(model, training)
    true = (queries**2).sum(1)[:, None] + (rows**2).sum(1) - 2 * queries @ rows.T
    coded_queries, coded = model.encode(queries), model.encode(rows)
    errors = [
        estimate - true
        for corrected in (False, True)
        for estimate in (
            distances.asymmetric(queries, coded, corrected),
            distances.symmetric(coded_queries, coded, corrected),
        )
    ]
    return {name: (e.mean(), e.std()) for name, e in zip(FIELD_ERRORS, errors, strict=True)}
