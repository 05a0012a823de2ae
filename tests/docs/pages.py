"""Finds the examples in a page of the manual.

An example is a `sh` or `python` block. A `json` or `text` block straight after it is what it
prints last. `<!-- not run: WHY -->` on the line before a block exempts it.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

_LANGUAGES = {"sh": "sh", "bash": "sh", "shell": "sh", "python": "python", "py": "python"}
_INSTALLS = re.compile(r"(^|[ /])(make|pip|docker) ", re.MULTILINE)  # .ci/run covers these
_LEAVES_THE_SANDBOX = re.compile(
    r"nearkin (serve|worker|demo)|\bsudo\b|://(?!localhost:8000|127\.0\.0\.1:8000)"
    r"|(?<![\w.:/}$)-])(~/|/(var|etc|opt|srv|mnt|home|usr|tmp|data|backups?)\b)"
)


@dataclass
class Example:
    line: int
    language: str
    code: str
    output: str | None

    def check_contained(self):
        reach = _LEAVES_THE_SANDBOX.search(_uncommented(self.code))
        assert not reach, f"line {self.line} has {reach[0]!r}; mark it <!-- not run: WHY -->"


def _uncommented(code):
    return re.sub(r"(^|\s)#.*", "", code)


def examples_of(text):
    tokens, found = MarkdownIt().parse(text), []
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        language = _LANGUAGES.get(token.info) if token.type == "fence" else None
        if not language or (before and before.content.startswith("<!-- not run: ")):
            continue
        line, code = token.map[0] + 1, token.content
        if language == "sh" and _INSTALLS.search(_uncommented(code)):
            continue
        has_output = after and after.type == "fence" and after.info in ("json", "text")
        found.append(Example(line, language, code, after.content if has_output else None))
    return found


def matches(shown, printed):
    """At the end. Spacing does not count, `...` is anything, and all decimals are alike."""

    def bare(text):
        return re.sub(r"\s+", "", re.sub(r"\d+\.\d+(e-?\d+)?", "0.0", text))

    pattern = ".*".join(map(re.escape, bare(shown).split("...")))
    return re.search(f"{pattern}$", bare(printed)) is not None
