"""Trains a model, encodes the stored rows with it, and calibrates it.

All three are published in one transaction with the job's success. Until then searches use the old
model, and a cancelled or failed training has changed nothing.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from nearkin.catalogue import new_id
from nearkin.catalogue.edits import Edit, Training
from nearkin.catalogue.manifest import ModelRecord
from nearkin.errors import Invalid
from nearkin.index_record import IndexRecord
from nearkin.jobs.calibration import calibrate_index
from nearkin.jobs.context import JobContext, Progress
from nearkin.jobs.kinds.flush import flush_tail
from nearkin.jobs.kinds.sampling import as_segment, draw, row_columns, sample_columns
from nearkin.jobs.merging import batches
from nearkin.jobs.rebuild import Rebuild
from nearkin.quantize.archive import model_arrays
from nearkin.quantize.options import TrainingOptions
from nearkin.quantize.training import Trained, sample_size, train_model
from nearkin.search.selection import LiveSegment
from nearkin.storage.model_file import StoredModel, model_key


def check_trainable(index: IndexRecord, samples: int, options: TrainingOptions) -> None:
    index.require_dense("training")
    if not samples and index.keep_vectors == "none" and index.model_id:
        raise Invalid(
            "this index keeps only codes (keep_vectors is none), so it cannot train on its rows; "
            "upload samples. The new model will encode the rows added from then on"
        )
    options.check(index.dimension, index.metric, samples or index.trainable_rows)


def options_for(index: IndexRecord, asked: TrainingOptions) -> TrainingOptions:
    """An index that keeps only codes is meant to be small, so it spills only if asked to."""
    if index.keep_vectors == "none" and asked.spill is None:
        return asked.model_copy(update={"spill": False})
    return asked


def run_train(context: JobContext) -> None:
    start = context.field()
    asked = {key: value for key, value in context.job.options.items() if key != "using"}
    index, options = start.index, options_for(start.index, TrainingOptions(**asked))
    samples = [] if context.job.automatic else sample_columns(context)
    sample_count = sum(len(positions) for _, positions in samples)
    check_trainable(index, sample_count, options)
    size = sum(segment.data.nbytes for segment in start.segments)
    context.store.executor.require_room(2 * size, f"training {index.name}, which writes it anew,")
    sized_for = max(sample_count, start.count)
    wanted = sample_size(
        index.dimension, sized_for, options, context.store.settings.memory_bytes / 4
    )
    vectors = draw(samples or row_columns(start), wanted, options.seed or 0)
    del start
    progress, simd = context.stage(0.02, 0.6), context.store.serving_simd()
    trained = train_model(vectors, index.metric, options, sized_for, progress, simd)
    stored = StoredModel(new_id(), trained.model)
    context.write_files({model_key(index.id, stored.id): model_arrays(stored.model)})

    flush_tail(context)
    rebuild = _encode_rows(context, stored, context.stage(0.6, 0.8))
    base = rebuild.base.using(name := index.field_name)
    outputs = [view for output in rebuild.outputs if (view := output.using(name)).live.count]
    encoded = sum(segment.live.count for segment in outputs)
    # The rows themselves are the better evidence, unless most of them are still to come.
    segments = outputs if 2 * encoded >= len(vectors) else [as_segment(vectors, stored)]
    codes_only = index.keep_vectors == "none"
    calibration = calibrate_index(
        context.store.executor, index.metric, segments, context.stage(0.8, 1), codes_only
    )
    covered = encoded if segments is outputs else 0
    report = _report(trained, "samples" if samples else "rows")

    with context.publishing() as (connection, now):
        model = ModelRecord(
            id=stored.id,
            report=report | {"trained_at": context.store.database.clock(connection)},
            calibration=msgspec.to_builtins(calibration, str_keys=True),
            error=trained.distortion / stored.model.space.scale**2,
            sized_for=max(sized_for, index.live_rows),  # which rows with no vector are among
            calibrated_at_changes=base.index.changes - (base.count - covered),
            field_name=index.field_name,
        )
        rebuild.publish(connection, now, Edit(training=Training(model, asked)))
        recall = calibration.expected_recall(index.target_recall)
        summary = {key: report[key] for key in ("code_bytes", "distortion", "lists")}
        context.queue.succeed(
            connection, context.job, summary | {"recall": recall, "rows": encoded}
        )


def _encode_rows(context: JobContext, stored: StoredModel, progress: Progress) -> Rebuild:
    rebuild, name = Rebuild(context, context.snapshot()), context.job.using
    segments = [s for s in rebuild.base.segments if s.id and s.dense.vectors is not None]
    share_of = partial(rebuild.limit.share_once_encoded, model=stored)
    total = max(1, sum(segment.using(name).live.count for segment in segments))

    def encode(batch: list[LiveSegment]) -> None:
        rebuild.rewrite(batch, stored, True, lambda rows: progress(rows / total), name)

    at_once = context.store.executor.builds_at_once()
    with ThreadPoolExecutor(at_once, "build") as pool:
        each = pool.map if at_once > 1 else map
        list(each(encode, batches(segments, share_of)))
    rebuild.outputs = context.store.executor.spread(rebuild.outputs)
    return rebuild


def _report(trained: Trained, source: str) -> dict[str, object]:
    return trained.options.model_dump() | {
        "code_bytes": trained.model.code_bytes,
        "distortion": trained.distortion,
        "losses": trained.losses,
        "report": trained.report.model_dump(),
        "trained_on": source,
        "training_rows": trained.training_rows,
        "held_out_rows": trained.held_out_rows,
    }
