"""Prints a benchmark's tables, and puts them in docs/benchmarks/ between their markers."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from nearkin.cores import usable_cores

DOCS = Path(__file__).parents[1] / "docs" / "benchmarks"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{usable_cores()} cores of {named[1] if named else platform.processor()}"


def _line(cells: Sequence[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(map(_line, [header, ["---"] * len(header), *rows]))


class Report:
    def __init__(self, write_docs: bool) -> None:
        self.write_docs = write_docs

    def show(self, marker: str, text: str) -> None:
        """The docs hold each table between `<!-- marker -->` and `<!-- end -->`."""
        print(f"\n{text}\n", flush=True)
        self._replace(f"(?s)(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", f"{text}\n")

    def show_row(self, cells: Sequence[str]) -> None:
        """For a table whose rows come from several benchmarks. The first cell says which row."""
        print(line := _line(cells), flush=True)
        self._replace(f"(?m)^{re.escape(_line(cells[:1]))}.*$", line)

    def _replace(self, pattern: str, text: str) -> None:
        pages = [page for page in DOCS.glob("*.md") if re.search(pattern, page.read_text())]
        if len(pages) != 1:
            raise SystemExit(f"{len(pages)} pages of {DOCS} match {pattern!r}, and one must")
        if self.write_docs:
            pages[0].write_text(re.sub(pattern, lambda _: text, pages[0].read_text(), count=1))
