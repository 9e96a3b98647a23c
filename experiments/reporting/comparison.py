"""`reshift report`: tables and plots that compare runs."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from datamodules.io.csv_files import write_csv
from datamodules.io.storage import open_atomic, write_text_atomic
from experiments.console import create_console
from experiments.reporting.accuracy_curves import plot_accuracy_curves
from experiments.reporting.embedding_plots import plot_feature_embeddings
from experiments.reporting.groups import RunGroup, load_groups
from experiments.reporting.pages import write_html
from experiments.reporting.round_plots import plot_round_comparison
from experiments.reporting.ssda_results import build_task_tables, plot_sensitivity
from experiments.reporting.tables import Table, format_percentage

MAX_EMBEDDING_COUNT = 8
PAGE_NAME = "comparison.html"
HEADER = ("Variant", "Seeds", "Before, %", "After, %", "Estimated, %", "Accepted, %", "Minutes")


def write_comparison(runs: Sequence[Path], directory: Path) -> None:
    groups = load_groups(runs)
    ssda_groups = [group for group in groups if group.config.task]
    tables = build_task_tables(ssda_groups)
    if others := [_format_row(group) for group in groups if not group.config.task]:
        tables.append(Table("Runs", HEADER, others))
    # A temporary directory keeps the plots of an earlier comparison out of the page.
    with TemporaryDirectory() as name:
        temporary_directory = Path(name)
        plot_round_comparison([g for g in groups if g.config.spec.has_rounds], temporary_directory)
        stepped = [group for group in groups if not group.config.spec.has_rounds]
        plot_accuracy_curves(stepped, temporary_directory / "curves.png")
        plot_sensitivity(ssda_groups, temporary_directory / "sensitivity.png")
        if files := _select_embeddings(groups):
            plot_feature_embeddings(files, temporary_directory / "features.png")
        figures = sorted(temporary_directory.iterdir(), reverse=True)
        for figure in figures:
            with open_atomic(directory / figure.name) as file:
                file.write(figure.read_bytes())
        write_comparison_files(tables, figures, directory)


def write_comparison_files(tables: list[Table], figures: list[Path], directory: Path) -> None:
    text = "\n".join(table.to_markdown() for table in tables)
    write_text_atomic(directory / "results.md", text)
    write_text_atomic(directory / "results.tex", "\n".join(table.to_latex() for table in tables))
    cells = (
        (t.title, row[0], row[1], *pair)
        for t in tables
        for row in t.rows
        for pair in zip(t.header[2:], row[2:], strict=True)
    )
    rows = ((*key, *cell.partition(" ± ")[::2]) for *key, cell in cells)
    write_csv(
        directory / "results.csv", ("table", "row", "detail", "column", "value", "deviation"), rows
    )
    values = {"title": "comparison", "tables": tables, "figures": figures}
    write_html(directory / PAGE_NAME, "comparison.html", **values)
    create_console().print(f"\n{text}\nAs HTML: {directory / PAGE_NAME}")


def _format_row(group: RunGroup) -> list[str]:
    results = group.results
    tests = [result.test for result in results if result.test]
    columns = (
        [test.source_only_accuracy for test in tests],
        [test.accuracy for test in tests],
        [result.estimated_accuracy for result in results],
        [r.labels["accepted"] / r.images["pool"] for r in results if r.rounds],
    )
    percentages = (format_percentage([v for v in values if v is not None]) for values in columns)
    seeds, minutes = " ".join(str(r.seed) for r in results), mean(r.seconds for r in results) / 60
    return [group.name, seeds, *percentages, f"{minutes:.1f}"]


def _select_embeddings(groups: Sequence[RunGroup]) -> dict[str, Path]:
    """One run for each variant: P-R at 3 shots where there is one, as in MuVo's Figure 7."""
    files = {}
    for group in sorted(groups, key=lambda group: group.config.shots):
        run = max(group.runs, key=lambda run: run.config.task == "P-R")
        if run.directory.embedding_file.exists():
            task = f", {run.config.task}, {run.config.shots}-shot" if run.config.task else ""
            files[group.name] = group.name + task, run.directory.embedding_file
    return dict(list(files.values())[:MAX_EMBEDDING_COUNT])
