"""Tries several ways of training on an index's own data, and changes nothing."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store
from nearkin.jobs.context import JobContext, Progress
from nearkin.jobs.kinds.sampling import as_segment, draw, row_columns, sample_columns
from nearkin.jobs.kinds.train import options_for
from nearkin.quantize.options import TrainingOptions
from nearkin.quantize.training import sample_size, train_model
from nearkin.search.calibrate import QUERIES, sweep
from nearkin.search.effort import EXHAUSTIVE
from nearkin.search.ground_truth import GroundTruth
from nearkin.storage.model_file import StoredModel

MOST_CANDIDATES = 16
_MOST_ROWS, _MOST_VALUES = 120_000, 2**26
_K = 10
_USUAL = (
    TrainingOptions(),
    TrainingOptions(code_bytes=16),
    TrainingOptions(code_bytes=8),
    TrainingOptions(quantizer="pq"),
    TrainingOptions(quantizer="lopq", code_bytes=8),
    TrainingOptions(quantizer="additive"),
    TrainingOptions(quantizer="anisotropic"),
    TrainingOptions(quantizer="scalar", bits=4),
    TrainingOptions(quantizer="binary"),
)


def choose_candidates(
    index: IndexRecord, samples: int, asked: Sequence[TrainingOptions] | None
) -> list[TrainingOptions]:
    """Those asked for, which must all make sense, or else those of the usual ones that do."""
    index.require_dense("comparing")
    has_vectors = index.keep_vectors != "none" or not index.model_id
    if not samples and not has_vectors:
        raise Invalid("this index keeps only codes, so comparing needs samples; upload some")
    rows = _row_count(index, max(samples, index.live_rows * has_vectors))
    TrainingOptions().check(index.dimension, index.metric, rows)
    fitting = []
    for number, options in enumerate(asked or _USUAL):
        try:
            options.check(index.dimension, index.metric, rows)
        except Invalid as refusal:
            if asked:
                raise Invalid(f"candidates[{number}]: {refusal}") from None
        else:
            fitting.append(options)
    return fitting


def _row_count(index: IndexRecord, available: int) -> int:
    return min(available, _MOST_ROWS, _MOST_VALUES // index.dimension)


def run_compare(context: JobContext) -> None:
    snapshot = context.field()
    index, sources = (
        snapshot.index,
        {"rows": row_columns(snapshot), "samples": sample_columns(context)},
    )
    sizes = {name: sum(len(at) for _, at in columns) for name, columns in sources.items()}
    source = max(sizes, key=lambda name: sizes[name])
    candidates = [
        options_for(index, TrainingOptions(**options))
        for options in context.job.options["candidates"]
    ]
    count = _row_count(index, sizes[source])
    for options in candidates:  # rows may have gone since the request
        options.check(index.dimension, index.metric, count)
    vectors = np.random.default_rng(0).permutation(draw(sources[source], count, 0))
    del snapshot, sources
    share = 1 / len(candidates)
    results = [
        _try(
            context.store,
            index,
            vectors,
            options,
            context.stage(done * share, (done + 0.8) * share),
        )
        for done, options in enumerate(candidates)
    ]
    context.succeed({"measured_on": source, "rows": count, "candidates": results})


def _try(
    store: Store,
    index: IndexRecord,
    vectors: Array,
    options: TrainingOptions,
    progress: Progress,
) -> dict[str, Any]:
    started, sample = time.perf_counter(), sample_size(index.dimension, len(vectors), options)
    simd = store.serving_simd()
    trained = train_model(vectors[:sample], index.metric, options, len(vectors), progress, simd)
    seconds = time.perf_counter() - started
    segments = [as_segment(vectors, StoredModel("", trained.model))]
    truth = GroundTruth(store.executor, index.metric, segments, QUERIES[_K])
    if not len(truth.queries):
        raise Invalid("the vectors are nearly all copies, so none is left to measure recall with")
    curve, target = sweep(truth, _K), index.target_recall
    tolerance = (curve.point_for(target, _K) or curve.points[-1]).tolerance
    effort = curve.effort(tolerance)._replace(least_caution=curve.least_caution(target, tolerance))
    # Lists that suit these rows are too few for a larger index, and retraining would keep them.
    unasked = set() if options.lists else {"lists"}
    return {
        "options": trained.options.model_dump(exclude_none=True, exclude=unasked),
        "code_bytes": trained.model.code_bytes,
        "distortion": trained.distortion,
        "codes_recall": truth.evaluate(_K, EXHAUSTIVE._replace(rerank=0)).recall,
        "recall": truth.evaluate(_K, effort).recall,
        "queries_per_second": truth.speed(_K, effort),
        "training_seconds": seconds,
    }
