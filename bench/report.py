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


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


class Report:
    def __init__(self, write_docs: bool) -> None:
        self.write_docs = write_docs

    def show(self, marker: str, text: str) -> None:
        """The docs hold each table between `<!-- marker -->` and `<!-- end -->`."""
        print(f"\n{text}\n", flush=True)
        if not self.write_docs:
            return
        place = re.compile(f"(<!-- {marker} -->\n).*?(<!-- end -->)", re.DOTALL)
        [page] = [page for page in DOCS.glob("*.md") if place.search(page.read_text())]
        page.write_text(place.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page.read_text()))
