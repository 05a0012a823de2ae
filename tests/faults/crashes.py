"""The operations that are crashed, and what must hold after any crash of one."""

from sqlalchemy import update

from nearkin.catalogue import tables
from nearkin.catalogue.jobs import active_jobs
from nearkin.catalogue.manifest import count_samples
from nearkin.errors import NotFound
from nearkin.maintenance.check import check_store
from tests.faults.recorder import Recorder
from tests.faults.stocking import contents, described, stock
from tests.support.stepped import NAME

_IDS = [6, 7, 312, 500, 600, 601]  # in each segment, in the tail, and new

# Each makes the request, and any job that it queues is then run.
OPERATIONS = {
    "write": lambda local, vectors: local.upsert(_IDS, vectors[600:606], described(_IDS)),
    "delete": lambda local, vectors: local.delete(_IDS),
    "samples": lambda local, vectors: local.samples.add(local.store.record(NAME), vectors[:20]),
    "flush": lambda local, vectors: local.request("flush"),
    "compact": lambda local, vectors: local.request("compact"),
    "train": lambda local, vectors: local.request("train", seed=1),
    "import": lambda local, vectors: local.request_import(_IDS, vectors[600:606], described(_IDS)),
    "drop": lambda local, vectors: local.indexes.delete(NAME),
}


def _state(local):
    try:
        index, rows = local.store.record(NAME), contents(local)
    except NotFound:
        return None
    with local.store.database.read() as connection:
        return rows, count_samples(connection, index)


def _unfinished(local):
    with local.store.database.read() as connection:
        return active_jobs(connection)


def _finish_jobs(local):
    for job in _unfinished(local):
        ended = local.attempt(local.claim(job))
        assert ended.state == "succeeded", ended
    local.sweep()


class Crashes:
    def __init__(self, local, vectors, operation, **options):
        stock(local, vectors, **options)
        self._local, self._before = local, _state(local)
        with Recorder(local).recording() as recorder:
            OPERATIONS[operation](local, vectors)
            recorder.acknowledge()
            _finish_jobs(local)
        self.steps, self.wrecks, self._after = recorder.steps, recorder.wrecks, _state(local)
        self.changed_something = self._before != self._after

    def recover(self, wreck, resume):
        """Unless its job is resumed, it is cancelled, which is quicker."""
        try:
            self._recover(self._local, wreck, resume)
        except Exception as error:
            error.add_note(f"after {wreck.story}")
            raise

    def _recover(self, local, wreck, resume):
        wreck.image.install(local)
        found, jobs = _state(local), _unfinished(local)
        assert found == self._after or (
            found == self._before and (jobs or not wreck.was_acknowledged)
        )
        with local.store.database.write() as connection:  # time passes
            connection.execute(update(tables.jobs).values(lease_expires=0))
            connection.execute(update(tables.garbage).values(remove_after=0))
        local.sweep()
        if jobs and resume:
            _finish_jobs(local)
            assert _state(local) == self._after
        for job in _unfinished(local):
            local.cancel(job)
        local.sweep()
        assert local.files() == local.catalogued_files()
        assert check_store(local.store).is_sound

    def after_each_commit(self):
        """For each state of the database, the last wreck that has it."""
        return list({wreck.commits: wreck for wreck in self.wrecks}.values())
