"""A segment's namespaces, each of which is a range of its rows.

namespaces          their names, distinct and sorted
namespace_starts    each one's first position, then the number of rows

Both are absent where all the rows are in the default namespace.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np

from nearkin.arrays import Array, Integers, Positions
from nearkin.storage.section import Section
from nearkin.storage.texts import Texts

DEFAULT_NAMESPACE = b""


def namespace_digest(name: bytes) -> str:
    """Stands for a namespace in the catalogue, so that its name is erased with its rows."""
    return blake2b(name, digest_size=12).hexdigest()


@dataclass(frozen=True)
class Namespaces:
    """The namespaces of rows that are sorted by namespace. A rank is a name's place in order."""

    names: Texts
    starts: Section

    @classmethod
    def single(cls, name: bytes, rows: int) -> "Namespaces":
        return cls(Texts.of([name]), Section(np.array([0, rows], np.uint32)))

    @classmethod
    def of_ranks(cls, names: Texts, ranks: Integers) -> "Namespaces":
        """The namespaces that rows with these ranks will have, once they are sorted by rank."""
        counts = np.bincount(ranks, minlength=len(names))
        return cls(names, Section(np.append(0, counts.cumsum()).astype(np.uint32)))

    @classmethod
    def read(cls, sections: Mapping[str, Section], rows: int) -> "Namespaces":
        if "namespace_starts" not in sections:
            return cls.single(DEFAULT_NAMESPACE, rows)
        return cls(Texts.read(sections, "namespaces"), sections["namespace_starts"])

    def contents(self) -> dict[str, Array]:
        if self.only == DEFAULT_NAMESPACE:
            return {}
        return self.names.contents("namespaces") | {"namespace_starts": self.starts.whole()}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[tuple[bytes, range]]:
        names, starts = self.names.get(np.arange(len(self), dtype=np.uint32)), self._starts.tolist()
        return zip(names, map(range, starts, starts[1:]), strict=True)

    @cached_property
    def only(self) -> bytes | None:
        """The name, if there is just one."""
        return self.names.get(np.zeros(1, np.uint32))[0] if len(self) == 1 else None

    def rows(self, name: bytes) -> range:
        """The positions of a namespace's rows, of which there may be none."""
        return range(self._starts[self.rank(name)], self._starts[self.rank(name, inclusive=True)])

    def rank(self, name: bytes, inclusive: bool = False) -> int:
        """How many names sort before this one, counting itself if `inclusive`."""
        return self.names.native.rank(name, inclusive, None)

    def ranks_at(self, positions: Positions) -> Integers:
        """Per position, the rank of its namespace."""
        return np.searchsorted(self._starts, positions, "right") - 1

    @cached_property
    def _starts(self) -> Positions:
        return self.starts.whole()


def merge_namespaces(sources: Sequence[tuple[Namespaces, Positions]]) -> tuple[Texts, Integers]:
    """The sorted names that the sources' rows have and, per row, the rank of its own among them."""
    first = sources[0][0]
    if first.only is not None and all(source.only == first.only for source, _ in sources):
        return first.names, np.zeros(sum(len(positions) for _, positions in sources), np.int64)
    used, places, total = [], [], 0
    for source, positions in sources:
        ranks, place = np.unique(source.ranks_at(positions), return_inverse=True)
        used.append(source.names.take(ranks.astype(np.uint32)))
        places.append(total + place)
        total += len(ranks)
    names, ranks = Texts.joined(used).distinct()
    return names, ranks[np.concatenate(places)]
