"""What text and sparse searches should give, from bm25s and scipy, and rows to ask them about."""

import bm25s
import numpy as np
import pytest
import scipy.sparse

WORDS = [f"w{number}" for number in range(400)]
_ZIPF = 1 / np.arange(1, len(WORDS) + 1) / sum(1 / np.arange(1, len(WORDS) + 1))
INDICES = np.append(np.arange(199) * 7, 2**32 - 1)


def random_text(rng, most_words=30):
    return " ".join(rng.choice(WORDS, rng.integers(1, most_words + 1), p=_ZIPF))


def random_sparse(rng, least_value=0.0):
    indices = np.unique(rng.choice(INDICES, rng.integers(1, 12), p=_ZIPF[:200] / _ZIPF[:200].sum()))
    values = rng.uniform(least_value, 3, len(indices)).astype(np.float32)
    return {"indices": indices.tolist(), "values": values.tolist()}


def bm25_scores(texts, queries):
    """For each query, by id, of the texts that have any of its words. Spaces part the words."""
    texts = {row_id: text.split() for row_id, text in texts.items() if text}
    model = bm25s.BM25(backend="numpy")
    model.index(list(texts.values()), show_progress=False)
    each = (zip(texts, model.get_scores(query.split()).tolist(), strict=True) for query in queries)
    return [{row_id: score for row_id, score in scores if score} for scores in each]


def dot_products(vectors, queries):
    """For each query, by id, of the vectors that share an index with it."""

    def matrix(rows):
        starts = np.cumsum([0, *(len(row["indices"]) for row in rows)])
        columns = np.searchsorted(INDICES, np.concatenate([row["indices"] for row in rows]))
        values = np.concatenate([row["values"] for row in rows])
        return scipy.sparse.csr_array((values, columns, starts), (len(rows), len(INDICES)))

    ids, products = list(vectors), (matrix(queries) @ matrix(list(vectors.values())).T).toarray()
    return [{ids[row]: scores[row] for row in np.flatnonzero(scores)} for scores in products]


def assert_best(ids, scores, expected, k):
    """That these are the best k rows, with their scores, and that ties go by id."""
    close = {"rel": 1e-5, "abs": 1e-5}
    assert list(scores) == pytest.approx(sorted(expected.values(), reverse=True)[:k], **close)
    assert list(scores) == pytest.approx([expected[row_id] for row_id in ids], **close)
    ranks = [(-score, row_id) for score, row_id in zip(scores, ids, strict=True)]
    assert ranks == sorted(set(ranks))
