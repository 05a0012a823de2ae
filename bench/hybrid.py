"""What a hybrid search finds that its parts do not, and what it costs over HTTP."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

import nearkin
from bench.load import apply_load
from bench.make_sets import embed
from bench.quick import QUICK, sized
from bench.report import Report, machine, table
from bench.servers import load, scratch_server, usage
from bench.sets import DataSet, load_set
from bench.text_sets import Manual, load_manual
from nearkin.client import Hits, Index
from tests.support.server import Server, b64

QUESTIONS = [
    "What does {} mean?",
    "What is {} used for?",
    "When should I use {}?",
    "Why do I get {}?",
    "How do I handle {} in my program?",
]
_IDENTIFIER = re.compile(r"[A-Z][A-Z\d]*(_[A-Z\d]+)+")
_LISTED = 20  # of each part's hits, for the fusions that are computed here

# From a part's scores, best first, to what each of its rows gets.
Shares = Callable[[np.ndarray], np.ndarray]
_OTHER_FUSIONS: dict[str, Shares] = {
    "Reciprocal ranks, from 60": lambda scores: 1 / (61 + np.arange(len(scores))),
    "Reciprocal ranks, from 1": lambda scores: 1 / (2 + np.arange(len(scores))),
    "Scores scaled from 0 to 1": lambda scores: (scores - scores[-1]) / (np.ptp(scores) or 1),
    "Standard scores": lambda scores: (scores - scores.mean()) / (6 * scores.std() or 1) + 0.5,
}


def _fused(shares: Shares, dense: Hits, text: Hits) -> list[str]:
    totals = defaultdict[str, float](float)
    for hits, scores in ((dense, -dense.distances), (text, text.scores)):
        for row_id, share in zip(hits.ids, shares(scores) if hits else [], strict=True):
            totals[row_id] += share
    return sorted(totals, key=lambda row_id: (-totals[row_id], row_id))


def _rankings(index: Index, texts: list[str], vectors: np.ndarray) -> dict[str, list[list[str]]]:
    dense, text = index.search_many(vectors, _LISTED), index.search_many(k=_LISTED, texts=texts)
    found = {"Dense alone": dense, "Text alone": text}
    found["Hybrid"] = index.search_many(vectors, texts=texts)
    rankings = {name: [hits.ids for hits in each] for name, each in found.items()}
    for name, shares in _OTHER_FUSIONS.items():
        rankings[name] = [_fused(shares, *parts) for parts in zip(dense, text, strict=True)]
    return rankings


def _first_ranks(rankings: list[list[str]], answers: Sequence[set[int]]) -> np.ndarray:
    """Of each query's first right hit, counting from 1; infinite if it is not in the first ten."""
    ranks = np.full(len(answers), np.inf)
    for query, (ids, right) in enumerate(zip(rankings, answers, strict=True)):
        places = (rank for rank, row_id in enumerate(ids[:10], 1) if int(row_id) in right)
        ranks[query] = next(places, np.inf)
    return ranks


def _identifier_questions(manual: Manual) -> tuple[list[str], list[set[int]]]:
    """With the chunks that hold each one's identifier."""
    chunks_of = defaultdict(set)
    for number, chunk in enumerate(manual.chunks):
        for word in filter(_IDENTIFIER.fullmatch, re.findall(r"\w+", chunk)):
            chunks_of[word].add(number)
    drawn = np.random.default_rng(1).permutation(sorted(chunks_of))[:500]
    asked = [QUESTIONS[at % len(QUESTIONS)].format(word) for at, word in enumerate(drawn)]
    return asked, [chunks_of[word] for word in drawn]


def measure_quality(report: Report) -> None:
    manual = load_manual()
    pages = [set(np.flatnonzero(manual.pages == page)) for page in range(len(manual.summaries))]
    questions, holding = _identifier_questions(manual)
    question_vectors = manual.chunk_vectors[: len(questions)] if QUICK else embed(questions)
    with nearkin.open() as store:
        index = store.create_index("manual", manual.chunk_vectors.shape[1], text_fields=["text"])
        metadata = [{"text": chunk} for chunk in manual.chunks]
        index.upsert(range(len(metadata)), manual.chunk_vectors, metadata)
        by_summary = _rankings(index, manual.summaries, manual.summary_vectors)
        by_question = _rankings(index, questions, question_vectors)
    rows = []
    for name, rankings in by_summary.items():
        ranks, named = _first_ranks(rankings, pages), _first_ranks(by_question[name], holding)
        figures = np.mean(1 / ranks), np.mean(ranks <= 5), np.mean(named <= 5)
        rows.append([name, *(f"{figure:.3f}" for figure in figures)])
    sizes = f"{len(manual.chunks):,} chunks, {len(pages):,} summaries, {len(holding)} identifiers"
    header = [
        "Ranking",
        "Summaries: MRR@10",
        "Summaries: in the top 5",
        "Identifiers: in the top 5",
    ]
    report.show("hybrid-quality", f"{sizes}:\n\n{table(header, rows)}")


def _cost(server: Server, url: str, bodies: list[dict[str, str]]) -> tuple[float, float]:
    """Requests a second, and the server's processor microseconds for each."""
    before, seconds = usage(server.process.pid)[0], sized(2, quick=1)
    per_second = apply_load(url, bodies, seconds).per_second
    return per_second, 1e6 * (usage(server.process.pid)[0] - before) / (per_second * seconds)


def measure_speed(report: Report) -> None:
    """Each query is a row that was left out of the index, with its definition and its vector."""
    whole = load_set("wordnet")
    assert whole.metadata
    count = len(whole.queries)
    metadata = whole.metadata
    if QUICK:  # whose rows have no text
        metadata = [{"text": f"row {number}"} for number in range(len(whole.rows))]
    texts = [row["text"].split(": ", 1)[-1] for row in metadata[:count]]
    vectors = list(map(b64, whole.rows[:count]))
    rest = whole.rows[count:], whole.queries, whole.neighbours, metadata[count:]
    bodies = {
        "Dense": [{"vector": vector} for vector in vectors],
        "Text": [{"text": text} for text in texts],
        "Hybrid": [{"vector": v, "text": text} for v, text in zip(vectors, texts, strict=True)],
    }
    with scratch_server() as server:
        index = load(server, DataSet(whole.name, whole.metric, *rest), text_fields=["text"])
        url = f"{server.url}{index.path}/search"
        turns = np.array([[_cost(server, url, each) for each in bodies.values()] for _ in range(3)])
    speeds, costs = turns[..., 0].max(0), turns[..., 1].min(0)
    rows = [
        [name, f"{speed:,.0f}", f"{cost:.0f}", f"{cost / costs[0]:.2f}×"]
        for name, speed, cost in zip(bodies, speeds, costs, strict=True)
    ]
    header = ["Search", "Requests a second", "Processor µs each", "÷ a dense search's"]
    report.show("hybrid-speed", f"On {machine()}:\n\n{table(header, rows)}")
