"""Which node has which segment. Every process works it out alike, so nothing is stored.

Each segment ranks the nodes by a hash of the pair, so a node that comes or goes moves few segments.
It takes the first that still has room, so that even a handful of segments is shared evenly.
"""

from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from nearkin.index_record import IndexRecord
from nearkin.storage.segments.descriptor import SegmentDescriptor

# A node's room, as a multiple of an equal share.
_SLACK = 1.25

# The id and size of each segment of an index.
Group = frozenset[tuple[str, int]]


class Placement(NamedTuple):
    """A stored segment, with all that decides which node has it."""

    record: IndexRecord
    descriptor: SegmentDescriptor
    group: Group
    follows: str | None = None  # the id of a segment whose node it shares, wherever that is

    def home(self, nodes: frozenset[str]) -> str:
        return place(self.group, nodes)[self.follows or self.descriptor.id]


@lru_cache(256)
def place(group: Group, nodes: frozenset[str]) -> dict[str, str]:
    room = dict.fromkeys(nodes, _SLACK * sum(size for _, size in group) / len(nodes))
    homes = {}
    for segment, size in sorted(group, key=lambda entry: (-entry[1], entry[0])):
        ranked = sorted(nodes, key=lambda node: xxh3_64_intdigest(f"{segment} {node}".encode()))
        home = max(ranked, key=lambda node: min(room[node], size))
        homes[segment] = home
        room[home] -= size
    return homes
