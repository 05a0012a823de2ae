"""The retriever of a search by a dense vector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Metric
from nearkin.engine.stages.retriever import Points, Ranking, Retriever
from nearkin.indexes.reading import vectors_at
from nearkin.search.answers import Answers
from nearkin.search.filters import Filter
from nearkin.search.plan import Plan, SearchOptions
from nearkin.storage.segments.segment import Segment


@dataclass(slots=True)
class DenseRetriever(Retriever):
    """Each ranking is a search with a plan of its own, so each meets the recall target."""

    segments: list[Segment]
    checkpoint: Callable[[], None]
    plan: Callable[[SearchOptions], Plan]
    options: SearchOptions
    max_distance: float | None
    metric: Metric
    query: Floats  # a matrix of one row
    rounds: list[Answers]  # those that `retrieve` has added, for their work

    def retrieve(self, k: int, narrowing: Filter | None = None) -> Ranking:
        self.checkpoint()
        condition = self.options.filter
        if narrowing:
            condition = condition & narrowing if condition else narrowing
        plan = self.plan(self.options._replace(k=k, filter=condition))
        self.rounds.append(answers := plan.searcher.search(self.query))
        return Ranking.of(answers.addresses_of(0), answers.distances(0), k, self.max_distance)

    def points(self, addresses: list[int], distances: list[float]) -> Points:
        return Points(self.metric, vectors_at(self.segments, np.array(addresses)), distances)
