"""Holds the store against a plain dict.

To extend it: a new kind of write is a method of `Rows` and a branch of `writes`, after which it is
also slipped into running jobs; a new job is a rule that calls `_run`; a new read is a check in
`Oracle`. Name the state that the addition is for in `reached`, and add it to the test's list.
"""

from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import update

from nearkin.catalogue import tables
from nearkin.catalogue.indexes import read_aliases
from nearkin.catalogue.manifest import count_samples
from nearkin.engine import Batch
from nearkin.engine.requests import Delete, Deletion, UpdateMatching
from nearkin.engine.store_requests import IndexChanges
from nearkin.indexes.namespaces import list_namespaces
from nearkin.indexes.store import Store
from nearkin.maintenance.backup import back_up
from nearkin.maintenance.check import check_store
from nearkin.quantize.options import FEWEST_ROWS
from nearkin.settings import Settings
from tests.store.oracle import GROUPS, Expected, Oracle, in_group
from tests.support.stepped import NAME

IDS = FEWEST_ROWS + 150
_EVERY_ID = [str(number).encode() for number in range(IDS)]

# Mostly the same few ids, so that writes meet each other.
_ids = st.lists(st.integers(0, 11), min_size=1, max_size=6) | st.builds(
    lambda start, count: list(range(IDS))[start : start + count],
    st.integers(0, IDS - 1),
    st.integers(1, IDS),
)
_groups = st.integers(0, GROUPS - 1)
_patches = st.fixed_dictionaries({"group": _groups | st.none(), "note": st.text("ab", max_size=3)})
# The last sorts between the others, so that neither a segment's ranges nor its numbers are in turn.
NAMESPACES = "", "b", "a"
_writes_of_rows = st.one_of(
    st.tuples(st.just("upsert"), _ids),
    st.tuples(st.just("import_file"), _ids),
    st.tuples(st.just("update"), _ids, _patches),
    st.tuples(st.just("update_group"), _groups, _patches),
    st.tuples(st.just("delete"), _ids),
    st.tuples(st.just("delete_group"), _groups),
    st.tuples(st.just("replace_group"), _groups, _ids),
    st.just(("delete_namespace",)),
)
writes = st.tuples(st.just("within"), st.sampled_from(NAMESPACES), _writes_of_rows)
# What happens after a job has written its first file, and before it publishes.
interruptions = st.lists(writes | st.just(("flush",)), max_size=3)
_JOBS = "flush", "compact", "train"
_ALIAS = "alias"


def explore(local, vectors, keep_vectors, histories):
    """Returns how often each state of note was reached."""
    reached = Counter()
    run_state_machine_as_test(
        lambda: StoreMachine(local, vectors, keep_vectors, reached),
        # Shrinking a history takes many minutes; a failure prints its twenty steps as they are.
        settings=settings(max_examples=histories, stateful_step_count=20, phases=[Phase.generate]),
    )
    return +reached


class Rows:
    """Makes each write to both the store and the oracle."""

    def __init__(self, local, vectors):
        self._local, self._vectors, self._written = local, vectors, 0
        self.oracles, self._namespace = {name: Oracle(name) for name in NAMESPACES}, ""

    @property
    def oracle(self):
        return self.oracles[self._namespace]

    def apply(self, write):
        getattr(self, write[0])(*write[1:])

    def within(self, namespace, write):
        outer, self._namespace = self._namespace, namespace
        self.apply(write)
        self._namespace = outer

    def upsert(self, ids):
        vectors, metadata = self.new_rows(ids)
        self._local.upsert(ids, vectors, metadata, namespace=self._namespace)
        self._expect(ids, vectors, metadata)

    def import_file(self, ids, after_write=lambda key: None):
        """An import is one write, made when its job ends."""
        local, (vectors, metadata) = self._local, self.new_rows(ids)
        job = local.request_import(ids, vectors, metadata, namespace=self._namespace)
        job = local.attempt(local.claim(job), after_write)
        assert job.state == "succeeded", job
        assert job.result["replaced"] == len(self.oracle.keys() & {_EVERY_ID[n] for n in ids})
        self._expect(ids, vectors, metadata)

    def new_rows(self, ids):
        serials = range(self._written, self._written + len(ids))
        self._written += len(ids)
        vectors = self._vectors.take(serials, 0, mode="wrap")
        vectors = vectors.astype(self._local.snapshot().index.vector_type)
        return vectors, [{"group": serial % GROUPS, "serial": serial} for serial in serials]

    def _expect(self, ids, vectors, metadata):
        for number, vector, document in zip(ids, vectors, metadata, strict=True):
            self.oracle[_EVERY_ID[number]] = Expected(vector, document)

    def update(self, ids, patch):
        keys = [_EVERY_ID[number] for number in ids]
        known = self.oracle.keys() & keys
        assert self._local.update(ids, [patch] * len(ids), namespace=self._namespace) == len(known)
        self._expect_patched(known, patch)

    def update_group(self, group, patch):
        keys, encoded = self.oracle.ids_in(group), msgspec.json.encode(patch)
        asked = UpdateMatching(in_group(group).text, encoded, namespace=self._namespace)
        assert self._local.index(NAME).update_matching(asked) == len(keys)
        self._expect_patched(keys, patch)

    def _expect_patched(self, keys, patch):
        for row in map(self.oracle.get, keys):
            row.metadata = {k: v for k, v in (row.metadata | patch).items() if v is not None}

    def delete(self, ids):
        removed = [self.oracle.pop(_EVERY_ID[number], None) for number in ids]
        deleted = self._local.delete(ids, namespace=self._namespace)
        assert deleted == sum(row is not None for row in removed)

    def delete_group(self, group):
        removed = [self.oracle.pop(key) for key in self.oracle.ids_in(group)]
        asked = Delete(filter=in_group(group).text, namespace=self._namespace)
        assert self._local.index(NAME).delete(asked) == len(removed)

    def replace_group(self, group, ids):
        removed = [self.oracle.pop(key) for key in self.oracle.ids_in(group)]
        vectors, metadata = self.new_rows(ids)
        documents = list(map(msgspec.json.encode, metadata))
        batch = Batch(ids, vectors.astype(np.float32), documents, self._namespace)
        counts = self._local.index(NAME).replace(Deletion(filter=in_group(group).text), batch)
        assert counts == (len(set(ids)), len(removed))
        self._expect(ids, vectors, metadata)

    def delete_namespace(self):
        self._local.index(NAME).delete_namespace(self._namespace)
        self.oracle.clear()

    def check(self, snapshot, query, group):
        counts = [(o.namespace, len(o)) for _, o in sorted(self.oracles.items()) if o]
        assert list_namespaces(snapshot, b"", None, 10) == counts
        assert list_namespaces(snapshot, b"", b"", 1) == [c for c in counts if c[0]][:1]
        assert snapshot.index.live_rows == snapshot.count == sum(rows for _, rows in counts)
        assert snapshot.index.unindexed == snapshot.unindexed
        for oracle in self.oracles.values():
            oracle.check(snapshot, _EVERY_ID, query, group)


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, local, vectors, keep_vectors, reached: Counter):
        super().__init__()
        self.local, self.vectors, self.keep_vectors = local, vectors, keep_vectors
        self.reached, self.steps = reached, 0
        self.readers = [Store(local.settings), Store(local.settings)]
        self._create()

    def _create(self):
        self.local.create(keep_vectors=self.keep_vectors)
        self.rows, self.samples, self.has_alias = Rows(self.local, self.vectors), 0, False

    def _drop(self):
        if self.has_alias:
            self.local.indexes.delete_alias(_ALIAS)
        self.local.indexes.delete(NAME)

    def teardown(self):
        self._drop()
        for reader in self.readers:
            reader.close()

    @initialize(count=st.sampled_from([IDS, 5]), trained=st.booleans())
    def fill(self, count, trained):
        self.rows.upsert(range(count))
        if trained:
            self.train([])

    @rule(some=st.lists(writes, min_size=1, max_size=3))
    def write(self, some):
        for write in some:
            self.rows.apply(write)

    @rule(meanwhile=interruptions)
    def train(self, meanwhile):
        self._run("train", meanwhile)

    @rule(ids=_ids, meanwhile=interruptions | st.tuples(writes, st.just(("train",)), writes))
    def add_and_flush(self, ids, meanwhile):
        self.rows.upsert(ids)
        self._run("flush", meanwhile)

    @rule(meanwhile=interruptions)
    def compact(self, meanwhile):
        self._run("compact", meanwhile)
        if not meanwhile:
            segments = self.local.snapshot().segments
            assert all(s.id and s.live.count == len(s.data) for s in segments)

    @rule(ids=_ids, meanwhile=st.lists(writes | st.tuples(st.sampled_from(_JOBS)), max_size=3))
    def import_file(self, ids, meanwhile):
        self.rows.import_file(ids, self._interrupter("import_file", meanwhile))

    @rule(kind=st.sampled_from([*_JOBS, "import"]), last=writes)
    def cancel(self, kind, last):
        """Once the job has written a file, and it runs on unaware."""
        local, model_id = self.local, self.local.snapshot().index.model_id
        self.rows.upsert([0])
        if kind == "import":
            job = local.request_import([1], *self.rows.new_rows([1]))
        else:
            job = local.request(kind, **self._prepare(kind))
        ended = local.attempt(local.claim(job), lambda key: local.cancel(job))
        assert (ended.state, local.snapshot().index.model_id) == ("cancelled", model_id)
        with local.store.database.write() as connection:  # or upkeep would hold back for a while
            connection.execute(update(tables.jobs).filter_by(id=job.id).values(finished_at=0))
        self.rows.apply(last)
        self.reached[f"cancelled {kind}"] += 1

    @rule(has_alias=st.booleans(), target_recall=st.sampled_from([0.8, 0.99]))
    def change_what_is_not_rows(self, has_alias, target_recall):
        if has_alias:
            self.local.indexes.set_alias(_ALIAS, NAME)
        elif self.has_alias:
            self.local.indexes.delete_alias(_ALIAS)
        self.local.samples.delete(NAME)
        self.samples, self.has_alias = 0, has_alias
        if self.keep_vectors != "none":
            self.local.indexes.configure(NAME, IndexChanges(target_recall=target_recall))
            assert self.readers[0].snapshot(NAME).index.target_recall == target_recall
            if self.local.snapshot().model:
                self._run("calibrate")

    @precondition(lambda self: self.keep_vectors != "none")
    @rule(suffix=st.sampled_from(["codes", "model"]))
    def lose_a_file_and_repair(self, suffix):
        for key in sorted(key for key in self.local.files() if key.endswith(suffix))[:1]:
            self.local.store.files.remove([key])
            self.reached[f"repaired {suffix}"] += 1
        assert check_store(self.local.store, repair=True).is_sound
        self.upkeep([])

    @rule()
    def back_up(self):
        with TemporaryDirectory(dir=self.local.settings.data_dir.parent) as folder:
            assert back_up(self.local.store, Path(folder)).is_sound
            with closing(Store(Settings(data_dir=folder))) as copy:
                self._compare(copy)

    @rule(meanwhile=st.lists(writes, max_size=2))
    def upkeep(self, meanwhile):
        jobs = self.local.settle(self._interrupter("upkeep", meanwhile))
        assert [job for job in jobs if job.state != "succeeded"] == []
        index = self.local.snapshot().index
        assert index.tail_bytes == 0
        assert index.unindexed == (0 if index.model_id else index.live_rows)

    @rule(last=st.lists(writes, max_size=2))
    def restart(self, last):
        self.write(last)
        self.local.restart()
        self.reached["restart with a tail"] += self.local.snapshot().index.tail_bytes > 0

    @rule()
    def drop_and_recreate(self):
        self.reached["drop with files"] += bool(self.local.files())
        self._drop()
        self._create()

    def _run(self, kind, meanwhile=()):
        self.local.run(kind, self._interrupter(kind, meanwhile), **self._prepare(kind))

    def _prepare(self, kind):
        """Returns the job's options."""
        if kind != "train":
            return {}
        index = self.local.snapshot().index
        if index.live_rows < FEWEST_ROWS or (self.keep_vectors == "none" and index.model_id):
            samples = self.vectors[-2 * FEWEST_ROWS :]
            self.samples += len(samples)
            assert self.local.samples.add(index, samples) == self.samples
        self.reached["training again"] += bool(index.model_id)
        return {"seed": self.steps}

    def _interrupter(self, kind, meanwhile):
        waiting = list(meanwhile)

        def after_write(key):
            # A training writes its model and flushes before it encodes the rows.
            if not key.endswith(".codes" if kind == "train" else ".rows"):
                return
            if kind == "train" and self.local.snapshot().index.tail_bytes:
                return
            while waiting:
                step = waiting.pop(0)
                what = step[2][0] if step[0] == "within" else step[0]
                if what == kind:  # an index runs one job of a kind at a time
                    continue
                self._run(what) if what in _JOBS else self.rows.apply(step)
                is_notable = what in (*_JOBS, "import_file", "delete_namespace")
                self.reached[f"{what if is_notable else 'write'} during {kind}"] += 1
            self.local.sweep()

        return after_write

    def _sweep_again(self, keys):
        """Brings forward a bucket's second sweep, of files that have come back since the first."""
        if keys:
            awaited = tables.garbage.c.key.in_([f"{key}.swept" for key in keys])
            with self.local.store.database.write() as connection:
                connection.execute(update(tables.garbage).where(awaited).values(remove_after=0))
            self.local.sweep()

    @invariant()
    def every_process_sees_the_rows(self):
        self.steps += 1
        self.reached["steps"] += 1
        self.local.sweep()
        self._sweep_again(self.local.files() - self.local.catalogued_files())
        assert self.local.files() == self.local.catalogued_files()
        # One reader follows every step; the other falls behind, past flushes and swaps.
        stores = [self.local.store, *self.readers[: 2 if self.steps % 4 == 0 else 1]]
        for store in stores:
            self._compare(store)
        self._note(self.local.snapshot())

    def _compare(self, store):
        query, group = self.vectors[-self.steps] + np.float32(0.01), self.steps % GROUPS
        snapshot = store.snapshot(_ALIAS if self.has_alias else NAME)
        self.rows.check(snapshot, query, group)
        with store.database.read() as connection:
            assert read_aliases(connection) == ({_ALIAS: NAME} if self.has_alias else {})
            assert count_samples(connection, snapshot.index) == self.samples

    def _note(self, snapshot):
        stored = [segment for segment in snapshot.segments if segment.id]
        tail = [segment for segment in snapshot.segments if not segment.id]
        states = {
            "several segments": len(stored) > 1,
            "dead rows in a segment": any(s.live.count < len(s.data) for s in stored),
            "joined log entries": any(segment.log_version is None for segment in tail),
            "codes and a tail": snapshot.model and stored and tail,
            "codes in the log": any(segment.dense.model for segment in tail),
            "namespaces in a segment": any(len(s.data.namespaces) > 1 for s in stored),
            "namespaces in the log": any(len(s.data.namespaces) > 1 for s in tail),
            "two models": len(snapshot.models) > 1,
        }
        self.reached.update(name for name, holds in states.items() if holds)
