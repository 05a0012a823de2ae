import re

import pytest

from tests.docs.pages import PAGES, ROOT


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_within_the_project_leads_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", ["ARCHITECTURE.md", "CONTRIBUTING.md"])
def test_every_source_file_and_folder_that_is_named_exists(page):
    roots = ["", "service", "service/nearkin", "service/nearkin/console/static", "tests"]
    named = re.findall(r"`([\w/]+(?:/|\.py|\.cpp|\.h|\.js))`", (ROOT / page).read_text())
    assert len(named) > 10
    assert [path for path in named if not any((ROOT / r / path).exists() for r in roots)] == []
