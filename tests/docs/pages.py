"""Finds the examples in a page of the manual.

An example is a `sh` or `python` block. A `json` or `text` block straight after it is what it
prints last. `<!-- not run: WHY -->` on the line before a block exempts it.

A job's id differs in each run. Once an answer has shown one, the page's later examples use the id
that was really printed there.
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
    r"nearkin (serve|worker|demo)|\bsudo\b|://(?!localhost:(8000|6333)|127\.0\.0\.1:8000)"
    r"|(?<![\w.:/}$)-])(~/|/(var|etc|opt|srv|mnt|home|usr|tmp|data|backups?)\b)"
)
_JOB_ID = re.compile(r"\b[0-9a-f]{32}\b")


@dataclass
class Example:
    line: int
    language: str
    code: str
    output: str | None

    @property
    def shows_a_refusal(self):
        return bool(self.output and re.match(r'{\s*"error":', self.output))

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


def with_real_ids(text, ids):
    return _JOB_ID.sub(lambda shown: ids.get(shown[0], shown[0]), text)


def matches(shown, printed, ids):
    """At the end. Spacing does not count, `...` is anything, and decimals and times are all alike.

    `ids` maps each job id that the page has shown to the real one, and gains those that are new.
    """

    def bare(text):
        text = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME", text)
        return re.sub(r"\s+", "", re.sub(r"\d+\.\d+(e-?\d+)?", "0.0", text))

    pattern = ".*".join(map(re.escape, bare(shown).split("...")))
    shown_ids = _JOB_ID.findall(pattern)
    pattern = _JOB_ID.sub(lambda id: f"({ids.get(id[0], '[0-9a-f]{32}')})", pattern)
    if found := re.search(f"{pattern}$", bare(printed)):
        ids.update(zip(shown_ids, found.groups(), strict=True))
    return found is not None
