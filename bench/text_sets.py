"""Builds the sets of text from Debian's documentation, in about three minutes.

    apt-get install man-db manpages manpages-dev linux-doc-6.1 perl-doc python3.11-doc wordnet-base
    python -m bench.text_sets [manual] [passages]

A set that is already there is left alone. docs/benchmarks/text.md describes each.
"""

import gzip
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from bench.make_sets import FOLDER, QUERIES, embed, ensure_set
from bench.quick import QUICK
from nearkin.cli.commands import demo

CHUNK_WORDS = 100
PAGE_WORDS = 600  # of a longer page, the rest is left out, since embedding it takes long
MOST_PASSAGES = 1_000_000


@dataclass(frozen=True)
class TextSet:
    name: str
    texts: list[str]
    queries: list[str]


@dataclass(frozen=True)
class Manual:
    """Chunks of man pages, and for each page the summary from its NAME line, which no chunk has."""

    chunks: list[str]
    pages: np.ndarray  # of each chunk, as the number of its summary
    summaries: list[str]
    chunk_vectors: np.ndarray
    summary_vectors: np.ndarray


def man_pages() -> Iterator[tuple[str, list[str]]]:
    """The summary of each of Linux's own pages, and the words of the rest."""
    listed = subprocess.check_output(["dpkg", "-L", "manpages", "manpages-dev"], text=True).split()
    for path in sorted(Path(name) for name in listed if re.search(r"/man\d/.*\.gz$", name)):
        if path.is_symlink():
            continue
        command = ["groff", "-Kutf8", "-t", "-man", "-Tutf8", "-P-cbou", "-rHY=0", "-rLL=500n"]
        source = gzip.decompress(path.read_bytes())
        page = subprocess.run(
            command, input=source, capture_output=True, check=True
        ).stdout.decode()
        if found := re.search(r"\nNAME\n.*? - (.*?)\n\n(.*?)(\nSEE ALSO\n|$)", page, re.DOTALL):
            yield " ".join(found[1].split()), found[2].split()[:PAGE_WORDS]


def _build_manual(path: Path) -> None:
    summaries: dict[str, int] = {}
    chunks, pages = [], []
    for summary, words in man_pages():
        for start in range(0, len(words), CHUNK_WORDS):
            chunks.append(" ".join(words[start : start + CHUNK_WORDS]))
            pages.append(summaries.setdefault(summary, len(summaries)))
    path.with_suffix(".json").write_text(json.dumps([chunks, list(summaries)]))
    vectors = embed(chunks, most_tokens=160), embed(list(summaries))
    np.savez(path, np.array(pages), *vectors)


def _stand_in() -> Manual:
    """For a quick run: the demo's definitions, each with a made-up identifier."""
    rows = pq.read_table(Path(demo.__file__).with_name("demo_data") / "words.parquet")[:500]
    texts, vectors = rows["text"].to_pylist(), np.float32(rows["vector"].to_pylist())
    chunks = [f"{text} ROW_{number}" for number, text in enumerate(texts)]
    return Manual(chunks, np.arange(len(chunks)), texts[:50], vectors, vectors[:50])


def load_manual() -> Manual:
    if QUICK:
        return _stand_in()
    if not (path := FOLDER / "manual.npz").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        _build_manual(path)
    chunks, summaries = json.loads(path.with_suffix(".json").read_text())
    pages, *vectors = np.load(path).values()
    return Manual(chunks, pages, summaries, *vectors)


def _paragraphs() -> Iterator[str]:
    """Of the plain text under /usr/share/doc, Perl's manuals, and every English man page."""
    files = [*Path("/usr/share/doc").rglob("*"), *Path("/usr/share/perl").rglob("*.pod")]
    for path in sorted([*files, *Path("/usr/share/man").glob("man?/*")]):
        if path.is_symlink() or path.suffix not in (".gz", ".txt", ".md", ".rst", ".pod", ""):
            continue
        if not path.is_file():
            continue
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if b"\0" in data:
            continue
        text = data.decode(errors="ignore")
        if "man" in path.parts:  # without roff's requests and changes of font
            text = re.sub(
                r"(?m)^\.(?:[PLTI]P|S[HS]|sp)\b.*|\\f(?:\(..|.)|\\(?=-)|^\.\S*|\\&", "", text
            )
        for paragraph in re.split(r"\n\s*\n", text):
            words = paragraph.split()
            for start in range(0, len(words) - 9, CHUNK_WORDS):
                yield " ".join(words[start : start + CHUNK_WORDS])


def load_passages() -> TextSet:
    """Distinct paragraphs in the order of their files. The queries are man pages' summaries."""
    if not (path := FOLDER / "passages.txt").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        found = list(dict.fromkeys(_paragraphs()))
        kept = np.sort(np.random.default_rng(0).permutation(len(found))[:MOST_PASSAGES])
        path.write_text("\n".join(found[number] for number in kept))
    return TextSet("passages", path.read_text().split("\n"), load_manual().summaries[:QUERIES])


def load_wordnet() -> TextSet:
    """The queries are the first of the definitions, which are left out of the rows."""
    lines = ensure_set("wordnet").with_suffix(".jsonl").read_text().splitlines()
    texts = [json.loads(line)["text"] for line in lines]
    return TextSet("wordnet", texts[QUERIES:], [text.split(": ", 1)[1] for text in texts[:QUERIES]])


def load_text_sets() -> Iterator[TextSet]:
    if QUICK:
        yield TextSet("quick", _stand_in().chunks, _stand_in().summaries)
    else:
        yield load_wordnet()
        yield load_passages()


if __name__ == "__main__":
    for wanted in sys.argv[1:] or ["manual", "passages"]:
        {"manual": load_manual, "passages": load_passages}[wanted]()
