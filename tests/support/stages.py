"""The stages after retrieval, written plainly, over a whole ranking of hits as JSON gives them."""

import json

import numpy as np

from tests.support.embeddings import exact_distances


def values_at(value, path):
    """The strings, numbers and booleans at a dotted path. It has no list positions."""
    found = []
    for item in value if isinstance(value, list) else [value]:
        if path is None and isinstance(item, str | int | float):
            found.append(item)
        elif path is not None and isinstance(item, dict):
            for name, inner in item.items():
                if name == path or path.startswith(f"{name}."):
                    found += values_at(inner, None if name == path else path[len(name) + 1 :])
    return found


def label(value):
    """The same for equal values: 1 is 1.0, but is not true."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def every_group(ranking, path):
    """The hits of each value, by its label, with the best group first."""
    groups = {}
    for hit in ranking:
        for name in dict.fromkeys(map(label, values_at(hit["metadata"], path))):
            groups.setdefault(name, []).append(hit)
    return groups


def grouped(ranking, path, k, size):
    """Each hit's label and id."""
    best = list(every_group(ranking, path).items())[:k]
    return [(name, hit["id"]) for name, hits in best for hit in hits[:size]]


def labelled(hits):
    return [(label(hit["group"]), hit["id"]) for hit in hits]


def diverse(candidates, k, diversity, metric):
    """The ids that maximal marginal relevance chooses. The candidates must have their vectors."""
    vectors = [hit["vector"] for hit in candidates]
    apart, chosen = exact_distances(vectors, vectors, metric), [0]
    distances = np.array([hit["distance"] for hit in candidates])
    while len(chosen) < min(k, len(candidates)):
        merits = diversity * apart[chosen].min(0) - (1 - diversity) * distances
        merits[chosen] = -np.inf
        chosen.append(int(merits.argmax()))
    return [candidates[number]["id"] for number in chosen]
