"""Builds the benchmark sets from Debian packages and two public models, in about six minutes.

    apt-get install dataset-fashion-mnist wordnet-base mate-backgrounds plasma-workspace-wallpapers
    python -m bench.make_sets [wordnet] [sift] [fashion] [headwords] [vocabulary] [lifted]

A set that is already there is left alone. docs/benchmarks/README.md describes each.
"""

import gzip
import json
import os
import sys
from pathlib import Path

import h5py
import numpy as np

FOLDER = Path(os.environ.get("BENCH_SETS", Path.home() / ".cache" / "nearkin-sets"))
QUERIES = 1000
NEIGHBORS = 100


def exact_neighbors(base: np.ndarray, queries: np.ndarray, distance: str) -> np.ndarray:
    """The angular sets have unit length, so their Euclidean order is their cosine order."""
    base64 = base.astype(np.float64)
    half_norms = 0 if distance == "dot" else (base64**2).sum(1) / 2
    rows = []
    for block in np.array_split(queries.astype(np.float64), 20):
        scores = half_norms - block @ base64.T
        top = np.argpartition(scores, NEIGHBORS, axis=1)[:, :NEIGHBORS]
        rows.append(np.take_along_axis(top, np.take_along_axis(scores, top, 1).argsort(1), 1))
    return np.concatenate(rows).astype(np.int32)


def save(path: Path, base: np.ndarray, queries: np.ndarray, distance: str) -> None:
    partial = path.with_suffix(".partial")
    with h5py.File(partial, "w") as out:
        out.attrs["distance"] = distance
        out["train"] = base.astype(np.float32)
        out["test"] = queries.astype(np.float32)
        out["neighbors"] = exact_neighbors(base, queries, distance)
    partial.rename(path)
    print(path.name, base.shape, queries.shape)


def embed(
    texts: list[str], model: str = "Xenova/all-MiniLM-L6-v2", most_tokens: int = 64
) -> np.ndarray:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):  # equal lengths need no padding
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) // 64)):
            ids = np.array([tokens[row] for row in batch], np.int64)
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = session.run(None, feed)[0].mean(1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def wordnet(path: Path) -> None:
    records = []
    for pos in ("noun", "verb", "adj", "adv"):
        for line in Path(f"/usr/share/wordnet/data.{pos}").read_text().splitlines():
            if line.startswith(" "):
                continue
            head, gloss = line.split(" | ", 1)
            offset, topic, _, count, *rest = head.split()
            words = [word.replace("_", " ") for word in rest[: 2 * int(count, 16) : 2]]
            text = f"{words[0]}: {gloss.split('; ' + chr(34))[0].strip()}"
            records.append(
                {
                    "id": f"{pos}-{offset}",
                    "text": text,
                    "pos": pos,
                    "topic": int(topic),
                    "words": words,
                }
            )
    records = [records[i] for i in np.random.default_rng(0).permutation(len(records))]
    vectors = embed([record["text"] for record in records])
    lines = (json.dumps(record) + "\n" for record in records[QUERIES:])
    path.with_suffix(".jsonl").write_text("".join(lines))
    save(path, vectors[QUERIES:], vectors[:QUERIES], "angular")


def sift(path: Path) -> None:
    import cv2

    largest: dict[str, Path] = {}
    for root in ("/usr/share/backgrounds/mate", "/usr/share/wallpapers"):
        for file in sorted(Path(root).rglob("*"), key=lambda f: (f.stat().st_size, f)):
            if file.suffix in (".jpg", ".png") and not file.is_symlink():
                parts = file.relative_to(root).parts
                largest[parts[0] if "contents" in parts else file.stem.split("_")[0]] = file
    detector = cv2.SIFT_create(nfeatures=120_000, contrastThreshold=0.004)
    found = []
    for _, file in sorted(largest.items()):
        descriptors = detector.detectAndCompute(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE), None)[
            1
        ]
        if descriptors is not None:
            found.append(descriptors.astype(np.uint8))
    vectors = np.unique(np.concatenate(found), axis=0)
    vectors = vectors[np.random.default_rng(0).permutation(len(vectors))]
    save(path, vectors[QUERIES : QUERIES + 1_000_000], vectors[:QUERIES], "euclidean")


def fashion(path: Path) -> None:
    def images(name: str) -> np.ndarray:
        packed = Path(f"/usr/share/datasets/fashion-mnist/{name}-images-idx3-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=16).reshape(-1, 784)

    save(path, images("train"), images("t10k")[:QUERIES], "euclidean")


def headwords(path: Path) -> None:
    source = ensure_set("wordnet")
    with source.with_suffix(".jsonl").open() as lines:
        words = [json.loads(next(lines))["words"][-1] for _ in range(QUERIES)]
    with h5py.File(source) as rows:
        save(path, rows["train"][:], embed(words), "angular")


def lift(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors in 1,536 dimensions. The tanh keeps them out of any linear subspace."""
    weights = np.random.default_rng(0).standard_normal((vectors.shape[1], 1536), np.float32)
    wide = np.tanh(vectors @ weights)
    return wide / np.linalg.norm(wide, axis=1, keepdims=True)


def lifted(path: Path) -> None:
    with h5py.File(ensure_set("wordnet")) as source:
        save(path, lift(source["train"][:]), lift(source["test"][:]), "angular")


def bert_weights(name: str) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    file = hf_hub_download("google-bert/bert-base-multilingual-cased", "model.safetensors")
    with safe_open(file, "np") as weights:
        return weights.get_tensor(name)


def vocabulary(path: Path) -> None:
    vectors = bert_weights("bert.embeddings.word_embeddings.weight")
    vectors = np.random.default_rng(0).permutation(vectors)
    save(path, vectors[QUERIES:], vectors[:QUERIES], "dot")


BUILDERS = {
    build.__name__: build for build in (wordnet, sift, fashion, headwords, vocabulary, lifted)
}


def ensure_set(name: str) -> Path:
    if name not in BUILDERS:
        raise SystemExit(f"{name} is neither an .hdf5 file nor one of: {', '.join(BUILDERS)}")
    if not (path := FOLDER / f"{name}.hdf5").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        print(f"building {path}, which needs the Debian packages named in {__file__}", flush=True)
        BUILDERS[name](path)
    return path


if __name__ == "__main__":
    for wanted in sys.argv[1:] or BUILDERS:
        ensure_set(wanted)
