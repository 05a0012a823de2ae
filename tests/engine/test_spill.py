"""Many small lists in groups, with each row in two of them."""

import math
from dataclasses import replace

import numpy as np
import pytest

from nearkin import _native, quantize
from nearkin.quantize import partition
from nearkin.search.effort import EXHAUSTIVE, Effort
from nearkin.search.ground_truth import recalls_of
from tests.engine.parts import coded_part, plain_part, search, selection

LISTS, DIMENSION = 300, 48
CASES = [("cosine", name) for name in ("opq", "pq", "additive", "anisotropic", "scalar", "binary")]
CASES += [("l2", "opq"), ("dot", "opq"), ("dot", "anisotropic")]


class Case:
    def __init__(self, embeddings, metric, quantizer):
        lengths = np.random.default_rng(0).lognormal(0, 0.2, (5000, 1)).astype(np.float32)
        self.metric, self.rows = metric, embeddings.rows[:5000, :DIMENSION] * lengths
        self.queries = np.ascontiguousarray(embeddings.queries[:200, :DIMENSION])
        size = {} if quantizer in ("scalar", "binary") else {"subquantizers": 12, "bits": 4}
        trained = quantize.train(self.rows, metric, quantizer=quantizer, lists=LISTS, **size)
        self.model, self.everything = trained.model, np.ones(len(self.rows), bool)
        self.entries = self.model.entries(self.rows)[0]

    def exact(self, k, flags=None):
        chosen = selection(plain_part(self.rows), self.everything if flags is None else flags)
        return search(self.metric, self.queries, k, chosen)

    def plan(self, k, effort, flags=None, model=None):
        model = model or self.model
        entries = self.entries if model is self.model else model.entries(self.rows)[0]
        part = coded_part(model, *entries, self.rows)
        chosen = selection(part, self.everything if flags is None else flags)
        probe = _native.Probe(model.native, [0], effort.native())
        return _native.Plan(_native.Metric[self.metric], DIMENSION, k, [chosen], [probe])

    def recall(self, answers):
        truth = np.array([positions for positions, _ in self.exact(10)])
        return recalls_of(answers.addresses(), truth).mean()


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request, embeddings):
    return Case(embeddings, *request.param)


def test_a_row_has_its_usual_entry_and_one_in_another_list(case):
    lists, records = case.entries
    first = case.model.encode(case.rows)
    same = lists[:, 0] == first.lists  # but for ties
    assert same.mean() > 0.999
    np.testing.assert_array_equal(records[same, 0], first.records[same])
    assert (lists[:, 0] != lists[:, 1]).all()


@pytest.mark.parametrize("share", [1, 0.3])
def test_the_greatest_effort_reaches_every_group_and_finds_each_row_once(case, share):
    assert len(case.model.partition.group_starts) > 2
    flags = np.random.default_rng(0).random(len(case.rows)) < share
    effort = EXHAUSTIVE._replace(rerank=len(flags))
    answers = case.plan(len(flags), effort, flags).search(case.queries[:3])
    for found, (positions, _) in zip(
        answers.addresses(), case.exact(len(flags), flags)[:3], strict=True
    ):
        assert found[found >= 0].tolist() == positions.tolist()


def test_second_entries_are_estimated_nearly_as_well_as_first_ones(case):
    def error(entry):
        model, (lists, records) = replace(case.model, spill=False), case.entries
        part = coded_part(model, lists[:, entry], records[:, entry])
        probe = _native.Probe(model.native, [0], Effort(0, 0, rerank=0).native())
        found = search(
            case.metric, case.queries[:20], len(lists), selection(part, case.everything), [probe]
        )
        pairs = zip(found, case.exact(len(lists))[:20], strict=True)
        return np.std([a[np.argsort(i)] - b[np.argsort(j)] for (i, a), (j, b) in pairs])

    assert error(1) < 1.5 * error(0)


def test_spill_finds_more_in_as_many_lists(case):
    effort = Effort(math.inf, 0, least_lists=10)
    spilled, single = (
        case.recall(case.plan(10, effort, model=model).search(case.queries))
        for model in (case.model, replace(case.model, spill=False))
    )
    assert 1 - spilled < 0.85 * (1 - single)


def test_a_count_to_rerank_is_of_rows_and_not_of_entries(case):
    answers = case.plan(10, Effort(0, 0, rerank=25)).search(case.queries)
    assert set(answers.work()[:, 2]) == {25}


def test_leaving_out_a_far_row_does_not_change_the_work(case):
    """Calibration leaves rows out, and what it measures must be what other searches get."""
    plan, furthest = case.plan(10, Effort(1, 0.1)), [[rows[-1]] for rows, _ in case.exact(5000)]
    usual, leaving_out = (
        plan.search(case.queries, rows).work() for rows in (None, np.array(furthest))
    )
    assert (usual[:, :3] == leaving_out[:, :3]).all(1).mean() > 0.95


def test_a_filter_that_is_far_from_the_query_ends_in_exact_scoring(case):
    flags = np.zeros(len(case.rows), bool)
    flags[case.exact(len(flags))[0][0][-40:]] = True
    answers = case.plan(10, Effort(0.05, 0.05), flags).search(case.queries[:1])
    assert answers.addresses()[0].tolist() == case.exact(10, flags)[0][0].tolist()
    _, scanned, _, scored_exactly, *_ = answers.work()[0]
    assert (scored_exactly, scanned < len(flags)) == (40, True)


def test_a_filter_that_follows_the_vectors_ends_in_a_scan_of_just_its_lists(case):
    flags = np.isin(case.entries.lists[:, 0], range(LISTS // 10))
    answers = case.plan(10, EXHAUSTIVE, flags).search(case.queries)
    assert answers.addresses().tolist() == [rows.tolist() for rows, _ in case.exact(10, flags)]
    _, scanned, _, scored_exactly, *_ = answers.work().max(0)
    assert scanned < 0.6 * case.entries.lists.size
    assert not scored_exactly or case.model.quantizer.name == "scalar"  # whose codes are wide


@pytest.mark.parametrize("metric", ["l2", "dot"])
def test_rows_find_their_nearest_list_among_those_around_their_group(
    embeddings, metric, monkeypatch
):
    rows = embeddings.rows[:8000, :16]
    model = quantize.train(rows, metric, lists=900, subquantizers=2, bits=4).model
    points = model.space.enter(rows)
    among_all = model.partition.choose(points, model.space, spill=True)
    monkeypatch.setattr(partition, "_NEIGHBOURHOOD", 400)
    nearby = model.partition.choose(points, model.space, spill=True)
    assert 0.9 < (nearby == among_all)[:, 0].mean() < 1
    assert (nearby == among_all)[:, 1].mean() > 0.7
