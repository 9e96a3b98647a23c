"""The report page, and what goes to wandb."""

import signal
from html.parser import HTMLParser

import pytest

from experiments.reporting.dashboards import build_workspace
from tests.cli import (
    TINY_AUTO,
    TINY_MUVO,
    build_adapt_arguments,
    read_result,
    record_steps,
    run_adapt,
)
from tests.helpers import read_csv
from tests.processes import interrupt_run
from tests.wandb_files import read_wandb_rows


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += [data.strip()] if data.strip() and self.lasttag != "style" else []


def test_report_starts_with_accuracy_and_escapes_names(dataset, tmp_path):
    for directory_name in ("source", "test"):
        (dataset / directory_name / "red").rename(dataset / directory_name / "<i>x")
    for file in list(dataset.glob("target/blue/*")):
        file.rename(file.with_name(f'"><script>{file.name}'))
    assert run_adapt(dataset, tmp_path / "run", "--report=true", method=TINY_AUTO) == 0
    page, test = Page(tmp_path / "run/report.html"), read_result(tmp_path / "run")["test"]
    text = " ".join(page.text)
    headline = f"{test['accuracy']:.1%} accuracy, measured on 21 test images"
    summary = text.partition("Curves")[0]
    assert summary.index(headline) < summary.index("Only estimated") < summary.index("Next step")
    assert f"Source only: {test['source_only_accuracy']:.1%}" in summary
    assert "Source examples" in text
    assert "<i>x" in page.text
    assert not {"i", "script"} & {tag for tag, _ in page.tags}
    assert any('"><script>' in values.get("title", "") for _, values in page.tags)
    links = [values[key] for _, values in page.tags for key in ("src", "href") if key in values]
    assert len(links) > 24 and all(link.startswith("data:") for link in links)


def get_dashboard_keys(method):
    sections = build_workspace(method, "someone", "reshift").sections
    keys = set()
    for panel in (panel for section in sections for panel in section.panels):
        for name in ("x", "y", "metrics", "media_keys"):
            actual = getattr(panel, name, None) or []
            keys.update(actual if isinstance(actual, list) else [actual])
    return keys


@pytest.mark.parametrize(
    ("method", "kind"), [("auto", "auto_run"), ("peerreview", "peer_review_run")]
)
def test_self_training_logs_all_dashboard_keys_and_no_user_image(request, method, kind):
    _, run = request.getfixturevalue(kind)
    assert {"embedding", "round"} < get_dashboard_keys(method) <= set().union(*read_wandb_rows(run))
    media = [file for file in run.glob("wandb/offline-run-*/files/media/**/*") if file.is_file()]
    assert len(media) == len(list(run.glob("figures/map*.png")))


@pytest.mark.parametrize("method", ["muvo", "source-only"])
def test_resumed_run_logs_complete_curves_and_all_dashboard_keys(dataset, tmp_path, method):
    (dataset / "few.csv").write_text("path,label\nred/red0.png,red\nblue/blue0.png,blue\n")
    options = [f"--method={method}", "--steps=12", f"--labels={dataset / 'few.csv'}"]
    options += ["--wandb=offline", "--wandb-images=true", "--report=true"]
    run = tmp_path / "run"
    interrupt_run(
        build_adapt_arguments(dataset, run, *options, method=TINY_MUVO), 5, signal.SIGKILL
    )
    assert record_steps(build_adapt_arguments(dataset, run, *options, method=TINY_MUVO))[0] == 5
    rows = read_wandb_rows(run)
    assert get_dashboard_keys(method) | {"report"} <= set().union(*rows)
    losses = [(row["step"], row["train/loss"]) for row in rows if "train/loss" in row]
    stored = read_csv(run / "metrics.csv")
    assert losses == [(int(row["step"]), float(row["train/loss"])) for row in stored]
