"""The docs agree with the code, and their result tables with docs/results/."""

import re
from pathlib import Path

import pytest
import yaml

from experiments.artifacts.result import RunResult
from experiments.reporting.tables import format_grid

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TABLE_PATTERN = re.compile(r"<!-- results: ([\w-]+) -->\n.*?<!-- end -->", re.S)


def format_results(match):
    data = yaml.safe_load((ROOT / f"docs/results/{match[1]}.yaml").read_text(encoding="utf-8"))
    table = format_grid(data["columns"], data["rows"]).replace("\\`", "`")
    caption = "`{command}`. Commit {commit}. {hardware}. Seeds: {seeds}.".format(**data)
    return f"<!-- results: {match[1]} -->\n{table}\n{caption}\n<!-- end -->"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_result_tables_are_current(page, request):
    """`make docs` regenerates them."""
    expected = TABLE_PATTERN.sub(format_results, page.read_text(encoding="utf-8"))
    if request.config.getoption("update_docs"):
        page.write_text(expected, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_result_field_is_documented():
    text = (ROOT / "docs/run-directory.md").read_text(encoding="utf-8")
    assert [name for name in RunResult.model_fields if f"`{name}`" not in text] == []
