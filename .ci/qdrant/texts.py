"""What each program stores, and embeddings of it that need no model."""

import os

URL, KEY = os.environ["QDRANT_URL"], os.environ["QDRANT_API_KEY"]
TEXTS = {
    "red fox": {"kind": "animal", "legs": 4},
    "red hen": {"kind": "animal", "legs": 2},
    "red car": {"kind": "machine", "legs": 0},
    "grey wolf": {"kind": "animal", "legs": 4},
}
WORDS = sorted({word for text in TEXTS for word in text.split()})
DIMENSION = len(WORDS)


def dense(text):
    return [float(word in text.split()) for word in WORDS]


def sparse(text):
    indices = [index for index, value in enumerate(dense(text)) if value]
    return {"indices": indices, "values": [1.0] * len(indices)}
