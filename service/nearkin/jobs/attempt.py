"""Runs one claimed job to its end."""

import logging
from collections.abc import Callable

from nearkin.catalogue.jobs import JobRecord, Kind
from nearkin.catalogue.queue import LeaseLost, Queue
from nearkin.errors import Invalid, NearkinError, NotFound, Unavailable
from nearkin.indexes.store import Store
from nearkin.jobs.context import JobContext, Progress
from nearkin.jobs.kinds.calibrate import run_calibrate
from nearkin.jobs.kinds.compact import run_compact
from nearkin.jobs.kinds.compare import run_compare
from nearkin.jobs.kinds.flush import run_flush
from nearkin.jobs.kinds.importing import run_import
from nearkin.jobs.kinds.train import run_train
from nearkin.jobs.rebuild import Superseded
from nearkin.storage.files.base import SweptAway

logger = logging.getLogger(__name__)

_RUN_BY_KIND: dict[Kind, Callable[[JobContext], None]] = {
    "flush": run_flush,
    "compact": run_compact,
    "calibrate": run_calibrate,
    "train": run_train,
    "import": run_import,
    "compare": run_compare,
}


def attempt(store: Store, job: JobRecord, progress: Progress) -> bool:
    """Returns whether it succeeded. Otherwise it records why not, if the job is still its own."""
    queue = Queue(store.database, store.settings.lease_seconds)

    def record(ending: Callable[..., None], reason: str) -> None:
        with store.database.write() as connection:
            ending(connection, job, reason)

    try:
        _RUN_BY_KIND[job.kind](JobContext(store, queue, job, progress))
    except (LeaseLost, NotFound):  # deleting an index cancels its jobs
        logger.info("the %s job %s is no longer this worker's", job.kind, job.id)
    except (Superseded, SweptAway) as conflict:
        record(queue.lose, str(conflict) or "another job changed its segments")
    except Unavailable as outage:
        logger.warning("the %s job %s will be tried again: %s", job.kind, job.id, outage)
        record(queue.postpone, str(outage))
    except MemoryError:
        record(queue.fail, "the job ran out of memory; give the worker more, or ask for less")
    except Exception as error:
        is_expected = isinstance(error, NearkinError)
        reason = str(error) if is_expected else f"{type(error).__name__}: {error}"
        # A file's refusal quotes its cells, and nothing could erase them from a log.
        is_private = job.kind == "import" and isinstance(error, Invalid)
        logged = f"the file was refused; job {job.id} has the cause" if is_private else reason
        logger.error(
            "%s of %s failed: %s", job.kind, job.index_name, logged, exc_info=not is_expected
        )
        record(queue.fail, reason)
    else:
        return True
    return False
