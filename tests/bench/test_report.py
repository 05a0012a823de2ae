from unittest import mock

import pytest

with mock.patch.dict("os.environ"):  # importing the benchmarks chooses BLAS's kernels
    from bench.goals import Goal
    from bench.report import Report

PAGE = """| Fast | | | | |
| Faster | | | | |

<!-- empty -->
<!-- end -->

<!-- speed -->
old
<!-- end -->
"""


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.report.DOCS", tmp_path)
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


@pytest.mark.parametrize(
    ("ratios", "found"),
    [
        ([2, 8], "mean 4.00×, lowest 2.00× | met"),
        ([1, 16], "mean 4.00×, lowest 1.00× | **missed**"),
        ([2, 2], "mean 2.00×, lowest 2.00× | **missed**"),
    ],
)
def test_a_goal_is_judged_by_both_bounds_in_its_own_row(page, ratios, found):
    Goal("Fast", mean=3, lowest=1.5).judge(ratios, ["a", "b"], Report(write_docs=True))
    row = f"| Fast | mean ≥ 3×, lowest ≥ 1.5× | {found} | a, b |"
    assert page.read_text() == PAGE.replace("| Fast | | | | |", row)


def test_a_table_is_written_only_when_asked_and_must_have_a_place(page):
    Report(write_docs=False).show("speed", "new")
    assert page.read_text() == PAGE
    Report(write_docs=True).show("speed", "new")
    assert page.read_text() == PAGE.replace("old", "new")
    with pytest.raises(SystemExit, match="0 pages"):
        Report(write_docs=False).show("size", "new")


def test_filling_an_empty_place_leaves_the_next_table_alone(page):
    Report(write_docs=True).show("empty", "new")
    assert page.read_text() == PAGE.replace("empty -->\n", "empty -->\nnew\n")
