"""Builds the data of `nearkin demo`, from Debian's wordnet-base: python -m bench.make_demo"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.make_sets import embed

WORDNET = Path("/usr/share/wordnet")
FOLDER = Path(__file__).parents[1] / "service" / "nearkin" / "cli" / "commands" / "demo_data"
ROWS = 8000
PHRASES = ["What shines in the night sky?", "Who flies a plane?"]
PARTS = {"1": "noun", "2": "verb", "3": "adj", "4": "adv", "5": "adj"}


def commonest_words() -> list[tuple[str, str]]:
    """Each with its part of speech, by the count of its first sense in WordNet's tagged texts."""
    counts = {}
    for line in (WORDNET / "cntlist.rev").read_text().splitlines():
        key, sense, count = line.split()
        word, _, kind = key.partition("%")
        if sense == "1" and word.isalpha():
            counts[word, PARTS[kind[0]]] = int(count)
    return sorted(counts, key=lambda entry: (-counts[entry], entry))


def first_definitions(pos: str) -> dict[str, str]:
    data, definitions = (WORDNET / f"data.{pos}").read_bytes(), {}
    for line in (WORDNET / f"index.{pos}").read_text().splitlines():
        if not line.startswith(" "):
            word, _, senses, *rest = line.split()
            start = int(rest[-int(senses)])
            gloss = data[start : data.index(b"\n", start)].decode().split(" | ", 1)[1]
            definitions[word] = gloss.split('; "')[0].strip()
    return definitions


def save(name: str, texts: list[str], **columns: list[str]) -> None:
    """Cosine distance ignores scale, so small integers will do, and they compress."""
    vectors = embed(texts)
    rounded = np.rint(31 * vectors / np.abs(vectors).max(1, keepdims=True)).astype(np.int8)
    column = pa.FixedSizeListArray.from_arrays(rounded.ravel(), rounded.shape[1])
    table = pa.table(columns | {"vector": column})
    pq.write_table(
        table, FOLDER / name, compression="zstd", compression_level=19, use_dictionary=False
    )


if __name__ == "__main__":
    definitions = {pos: first_definitions(pos) for pos in set(PARTS.values())}
    words = [(word, pos) for word, pos in commonest_words() if word in definitions[pos]][:ROWS]
    texts = [f"{word}: {definitions[pos][word]}" for word, pos in words]
    ids = [f"{word}.{pos[0] if pos in ('noun', 'verb') else pos}" for word, pos in words]
    save("words.parquet", texts, id=ids, text=texts, pos=[pos for _, pos in words])
    save("phrases.parquet", PHRASES, id=PHRASES)
