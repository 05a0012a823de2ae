"""An app's rows and requests: metadata to filter on, a new filter each time, and new rows."""

import random
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import cycle, islice
from typing import Any

from bench.load import SERIAL
from bench.sets import DataSet
from tests.support.server import b64

Filter = dict[str, Any]

_OWNERS, _GROUPS = 1000, 100
_FIRST_SECOND = 1_700_000_000


def _instant(second: int) -> str:
    return datetime.fromtimestamp(_FIRST_SECOND + second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _fields(chance: random.Random, second: int) -> dict[str, Any]:
    owner, group = chance.randrange(_OWNERS), chance.randrange(_GROUPS)
    return {"owner": owner, "group": group, "time": second, "at": _instant(second)}


def metadata(rows: int) -> list[dict[str, Any]]:
    """Each row has a time of its own. No field follows the rows' order, or their vectors."""
    chance = random.Random(0)
    return [_fields(chance, second) for second in chance.sample(range(rows), rows)]


class Workloads:
    """The bodies of requests to an index that holds a set's rows with `metadata`."""

    def __init__(self, data: DataSet) -> None:
        self._rows, self._chance = len(data.rows), random.Random(1)
        self._vectors = [b64(query) for query in data.queries]

    def plain(self, **options: object) -> list[dict[str, Any]]:
        return [{"vector": vector, **options} for vector in self._vectors]

    def filtered(self, new_filter: Callable[[], Filter], count: int) -> list[dict[str, Any]]:
        vectors = islice(cycle(self._vectors), count)
        return [{"vector": vector, "filter": new_filter()} for vector in vectors]

    def new_rows(self, row_id: str = SERIAL) -> list[dict[str, Any]]:
        """One in each request."""
        return [
            {"items": [{"id": row_id, "vector": vector, "metadata": _fields(self._chance, second)}]}
            for second, vector in enumerate(self._vectors, self._rows)
        ]

    def owner(self) -> Filter:
        return {"owner": self._chance.randrange(_OWNERS)}

    def period(self) -> Filter:
        """A tenth of the rows."""
        start = self._chance.randrange(self._rows * 9 // 10)
        return {"time": {"$gte": start, "$lt": start + self._rows // 10}}

    def period_as_text(self) -> Filter:
        return {"at": {bound: _instant(second) for bound, second in self.period()["time"].items()}}

    def groups(self) -> Filter:
        return {"group": {"$in": self._chance.sample(range(_GROUPS), 5)}}

    def all_three(self) -> Filter:
        return {"$and": [self.owner(), self.period(), self.groups()]}

    def long_list(self) -> Filter:
        return {"time": {"$in": self._chance.sample(range(self._rows), 5000)}}
