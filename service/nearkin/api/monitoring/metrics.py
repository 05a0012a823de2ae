"""What a scrape reports. Whichever process answers, the figures are those of the whole server."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version

from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from nearkin.api.monitoring.counters import collect_counters
from nearkin.api.service import Service
from nearkin.catalogue import Connection
from nearkin.catalogue.indexes import read_indexes
from nearkin.catalogue.jobs import active_jobs, count_jobs
from nearkin.errors import NearkinError

_OF_AN_INDEX = {
    "rows": ("live_rows", "Rows in the index"),
    "unindexed_rows": ("unindexed", "Rows that have no codes yet"),
    "tail_bytes": ("tail_bytes", "Writes that have yet to be flushed"),
    "target_recall": ("target_recall", "The recall that searches must reach"),
}


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"nearkin_{name}", meaning, value)


def _gauges(
    name: str, meaning: str, labels: Sequence[str], samples: Iterable[tuple[Sequence[str], float]]
) -> Metric:
    family = GaugeMetricFamily(f"nearkin_{name}", meaning, labels=labels)
    for values, value in samples:
        family.add_metric(values, value)
    return family


class Metrics(Collector):
    """The counts of requests, and the state of the store at the moment of the scrape."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("nearkin_build", "The version", {"version": version("nearkin")})
        yield from collect_counters()
        try:
            with self._service.engine.store.database.read() as connection:
                stored = [*_of_indexes(connection), *self._of_jobs(connection)]
            free = shutil.disk_usage(self._service.settings.data_dir).free
            stored.append(_gauge("disk_free_bytes", "Left on the data folder's disk", free))
        except (NearkinError, OSError):  # the counts above matter most at such a time
            stored = []
        yield _gauge("store_up", "1 if the database and the data folder answered", bool(stored))
        yield from stored

    def _of_jobs(self, connection: Connection) -> Iterator[Metric]:
        counts = count_jobs(connection).items()
        yield _gauges("jobs", "Jobs that are still listed", ["kind", "state"], counts)
        now = self._service.engine.store.database.clock(connection)
        waits = [now - job.created_at for job in active_jobs(connection, state="queued")]
        yield _gauge("job_wait_seconds", "The age of the oldest queued job", max(waits, default=0))


def _of_indexes(connection: Connection) -> Iterator[Metric]:
    indexes = read_indexes(connection)
    for name, (field, meaning) in _OF_AN_INDEX.items():
        values = [([index.name], getattr(index, field)) for index in indexes]
        yield _gauges(f"index_{name}", meaning, ["index"], values)
    audited = [([i.name], i.live_recall["recall"]) for i in indexes if i.live_recall]
    yield _gauges("index_live_recall", "The latest audit of real queries", ["index"], audited)
