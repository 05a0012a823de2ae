"""A Ray cluster that someone else has started, with an actor of ours on each node that has CPUs."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import ray
from ray.exceptions import (
    ActorUnavailableError,
    GetTimeoutError,
    ObjectStoreFullError,
    OutOfDiskError,
    OutOfMemoryError,
    RayError,
    RayTaskError,
)
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from nearkin.arrays import Positions
from nearkin.errors import NearkinError, Unavailable
from nearkin.shards import node
from nearkin.shards.placement import Placement
from nearkin.storage.files.base import MissingFile

logger = logging.getLogger(__name__)

T = TypeVar("T")

_MEMBERSHIP_SECONDS = 2
# A node that has failed a call is passed over until Ray has had time to notice.
_SHUNNED_SECONDS = 20
_ATTEMPTS = 4
# A call may rightly take minutes, so it has no deadline; but its actor must show that it is alive.
_PULSE_EVERY_SECONDS, _PULSE_SECONDS = 2, 15
_REJOIN_SECONDS = 5


class NodeLost(Unavailable):
    """A node failed a call, which another node can answer."""


class NodeExhausted(NodeLost):
    """Ray ended a call because its node ran out of memory or of disk."""


class Cluster:
    """A connection to the cluster. It joins on first use, which many jobs never make."""

    def __init__(self, address: str, storage_url: str) -> None:
        self._address, self._storage_url = address, storage_url
        self._lock = threading.Lock()
        self._cpus: dict[str, int] = {}
        self._listed_at = self._failed_to_join_at = -float("inf")
        self._shunned_until: dict[str, float] = {}
        self._shards: dict[str, Any] = {}

    def nodes(self) -> frozenset[str]:
        with self._lock:
            if time.monotonic() - self._listed_at > _MEMBERSHIP_SECONDS:
                self._list_nodes()
            now, alive = time.monotonic(), frozenset(self._cpus)
        if not alive:
            raise Unavailable("the Ray cluster has no node with a CPU; start one")
        return frozenset(n for n in alive if self._shunned_until.get(n, 0) < now) or alive

    def _list_nodes(self) -> None:
        if not ray.is_initialized():
            self._join()
        with _translated():
            listed = [entry for entry in ray.nodes() if entry["Alive"]]  # type: ignore[no-untyped-call]
        cpus = {entry["NodeID"]: int(entry["Resources"].get("CPU", 0)) for entry in listed}
        self._cpus = {name: count for name, count in cpus.items() if count}
        self._shards = {name: shard for name, shard in self._shards.items() if name in self._cpus}
        self._listed_at = time.monotonic()

    def _join(self) -> None:
        """From here on, Ray ends this process if the node on this machine goes, or the head."""
        host, _, port = self._address.rpartition(":")
        if time.monotonic() - self._failed_to_join_at > _REJOIN_SECONDS:
            try:
                socket.create_connection((host.strip("[]"), int(port)), 3).close()  # Ray would wait
                ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
                return
            except (OSError, RuntimeError, RayError) as error:
                logger.warning("the Ray cluster at %s cannot be joined: %s", self._address, error)
                self._failed_to_join_at = time.monotonic()
        raise Unavailable(
            "the Ray cluster cannot be joined; its head must be up, and `ray start` must have made "
            "this machine one of its nodes. The server's log says more"
        )

    def shard(self, name: str) -> Any:
        with self._lock:
            if name not in self._shards:
                self._shards[name] = _SHARD.options(
                    scheduling_strategy=NodeAffinitySchedulingStrategy(name, soft=False),
                    max_concurrency=max(4, 2 * self._cpus.get(name, 0)),
                ).remote(self._storage_url)
            return self._shards[name]

    def result(self, name: str, pending: Any) -> Any:
        """The result of a call to the node's shard."""
        try:
            with _translated():
                while True:
                    with suppress(GetTimeoutError):
                        return ray.get(pending, timeout=_PULSE_EVERY_SECONDS)
                    ray.get(self.shard(name).pulse.remote(), timeout=_PULSE_SECONDS)
        except NodeLost as loss:
            self._shunned_until[name] = time.monotonic() + _SHUNNED_SECONDS
            may_return = isinstance(loss.__cause__, ActorUnavailableError | GetTimeoutError)
            if not may_return:
                with self._lock:
                    self._shards.pop(name, None)
            raise

    def retrying(self, attempt: Callable[[frozenset[str]], T]) -> T:
        """Tries again among the nodes that are left. The result is whole, or there is none."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(NodeLost):
                return attempt(self.nodes())
        return attempt(self.nodes())

    def ask(self, placement: Placement, name: str, method: str, positions: Positions) -> Any:
        """Calls a method of `node.Shard` about rows of a dense field, on the node that has them."""

        def attempt(nodes: frozenset[str]) -> Any:
            home = placement.home(nodes)
            call = getattr(self.shard(home), method)
            pending = call.remote(placement.record, placement.descriptor, name, positions)
            return self.result(home, pending)

        return self.retrying(attempt)

    def build(self, near: str, *arguments: Any) -> node.Built:
        task = _BUILD.options(scheduling_strategy=NodeAffinitySchedulingStrategy(near, soft=True))
        try:
            with _translated():
                built: node.Built = ray.get(task.remote(self._storage_url, *arguments))
        except NodeExhausted as error:  # as an outage, it would be tried again for ever
            raise NearkinError(f"{error}, or lower NEARKIN_MAX_SEGMENT_BYTES") from None
        return built


_SHARD_OPTIONS: dict[str, Any] = {"max_restarts": -1, "concurrency_groups": {"pulse": 1}}
_SHARD = ray.remote(num_cpus=0, **_SHARD_OPTIONS)(node.Shard)
# A task that Ray has given up on may still be writing, so the job tries again under new names.
_BUILD = ray.remote(max_retries=0)(node.build)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, MissingFile):  # nodes open files late, and a job may have replaced it
            raise Unavailable(f"retry; if this goes on, then {cause}") from None
        if isinstance(cause, NearkinError | MemoryError):
            raise cause from None
        if not isinstance(cause, RayError):
            raise
        logger.warning("a Ray node failed: %s", str(cause).strip().partition("\n")[0])
        if isinstance(cause, OutOfMemoryError | ObjectStoreFullError | OutOfDiskError):
            lack = "disk space" if isinstance(cause, OutOfDiskError) else "memory"
            raise NodeExhausted(
                f"a node of the Ray cluster ran out of {lack}; give the nodes more"
            ) from cause
        raise NodeLost("a node of the Ray cluster was lost; retry") from cause
