"""A run's report.html."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from datamodules.io.listing import UNKNOWN
from datamodules.splits import DatasetSplits
from experiments.artifacts.labels import PoolLabels
from experiments.artifacts.result import RunResult
from experiments.artifacts.run_directory import RunDirectory
from experiments.reporting.figures import create_figure
from experiments.reporting.pages import encode_data_uri, write_html

# These keep the page under 10 MB.
THUMBNAIL_SIZE, MAX_THUMBNAIL_COUNT, MAX_PER_CELL = 64, 1560, 4
MAX_OOD_COUNT, MAX_EMBEDDING_COUNT, MAX_ERROR_COUNT = 45, 32, 15
MAX_TABLE_CLASS_COUNT = 20


class Thumbnail(NamedTuple):
    title: str
    data: str


def write_report(
    run: RunDirectory, splits: DatasetSplits, labels: PoolLabels, result: RunResult, backbone: str
) -> None:
    def create_thumbnails(
        indices: np.ndarray, split: str = "pool", size: int = THUMBNAIL_SIZE
    ) -> list[Thumbnail]:
        images = splits.images[split]
        return [
            Thumbnail(
                f"{images.names[i]}: {labels.confidence[i]:.1%}"
                if split == "pool"
                else Path(images.names[i]).name,
                encode_data_uri(Image.fromarray(images.pixels[i]).resize((size, size))),
            )
            for i in indices
        ]

    by_confidence = np.argsort(labels.confidence, kind="stable")
    present = np.unique(labels.label)[: MAX_THUMBNAIL_COUNT // 4]
    count = min(MAX_THUMBNAIL_COUNT // 4 // len(present), MAX_PER_CELL)
    disagreement = 0 * labels.label if labels.disagreement is None else labels.disagreement
    class_thumbnails = []
    for label in present:
        indices = by_confidence[((labels.label == label) & ~labels.is_ood)[by_confidence]]
        contested = indices[disagreement[indices] > 0]
        contested = contested[np.argsort(-disagreement[contested], kind="stable")]
        cells = indices[::-1][:count], indices[:-count][:count], contested[:count]
        examples = create_thumbnails(
            np.flatnonzero(splits.labels["source"] == label)[:count], "source"
        )
        class_thumbnails.append((splits.classes[label], examples, *map(create_thumbnails, cells)))
    embeddings = run.list_embedding_plots()
    positions = np.linspace(0, len(embeddings) - 1, min(len(embeddings), MAX_EMBEDDING_COUNT))
    spaced = np.unique(positions.astype(int))
    has_unknown = any(cell[0] == len(splits.classes) for cell in result.test_confusion)
    names = [*splits.classes, *[UNKNOWN] * has_unknown]
    confusion = _format_confusion(result.test_confusion, len(names), run.figures)
    # The default trains on every image in its last round, whichever labels it finally accepts.
    plots = ["scores"] if result.reviewer_weights else ["scores", "accepted", "curves"]
    curves = (run.figures / f"{name}.png" for name in plots)
    write_html(
        run.report_file,
        "run.html",
        title=run.path.absolute().name,
        result=result,
        backbone=backbone,
        skipped=len(splits.skipped),
        curves=[file for file in curves if file.exists()],
        embeddings=[embeddings[index] for index in spaced],
        classes=_compute_class_distribution(splits, labels.label[~labels.is_ood]),
        confusion_names=names,
        audit=None,
        first_to_label=[
            (
                create_thumbnails(np.array([index]), size=2 * THUMBNAIL_SIZE)[0],
                splits.classes[labels.label[index]],
            )
            for index in map(labels.names.index, result.first_to_label)
        ],
        class_thumbnails=class_thumbnails,
        max_class_count=MAX_THUMBNAIL_COUNT // 4,
        reviewed=any(row[-1] for row in class_thumbnails),
        ood_thumbnails=create_thumbnails(
            by_confidence[labels.is_ood[by_confidence]][:MAX_OOD_COUNT]
        ),
        **confusion,
    )


def _compute_class_distribution(splits: DatasetSplits, labels: np.ndarray) -> list[dict[str, Any]]:
    domains = (splits.labels["source"], labels)
    counts = np.stack([np.bincount(y, minlength=len(splits.classes)) for y in domains], axis=1)
    fractions = counts / counts.sum(axis=0).clip(1)
    rows = zip(splits.classes, counts.tolist(), fractions / fractions.max(), strict=True)
    return [{"name": name, "source": n[0], "target": n[1], "bars": bars} for name, n, bars in rows]


def _format_confusion(cells: list[list[int]], class_count: int, figures: Path) -> dict[str, Any]:
    """Use a table for few classes, and otherwise a heat map with the most frequent errors."""
    matrix = np.zeros((class_count, class_count), dtype=int)
    for true_label, predicted, count in cells:
        matrix[true_label, predicted] = count
    if not cells or class_count <= MAX_TABLE_CLASS_COUNT:
        return {"matrix": matrix.tolist() if cells else None}
    file = figures / "confusion.png"
    with create_figure(file, size=(6.4, 6.4)) as (axes,):
        axes.imshow(np.sqrt(matrix / matrix.sum(axis=1, keepdims=True).clip(1)), cmap="Blues")
        axes.set(xlabel="Predicted class", ylabel="True class", title="Classes in the order above")
    errors = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
    return {"matrix": None, "confusion_figure": file, "errors": errors[:MAX_ERROR_COUNT]}
