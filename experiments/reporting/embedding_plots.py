"""t-SNE plots of source and target images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from datamodules.io.csv_files import read_csv
from experiments.reporting.figures import create_figure

IMAGES_PER_DOMAIN, PERPLEXITY = 600, 30
MAX_CLASS_COUNT = 20  # The number of distinguishable colours.


def embed_2d(vectors: np.ndarray, seed: int) -> np.ndarray:
    from peerreview.semicircles.embeddings import TsneEmbedder  # `reshift report` needs no torch.

    return TsneEmbedder(lambda: vectors, PERPLEXITY)(seed)


def plot_feature_embeddings(files: dict[str, Path], file: Path) -> None:
    """MuVo's Figure 7: a panel per feature-map.csv, by title. Unknown classes are grey."""
    with create_figure(file, len(files), size=(6.0, 6.0)) as grid:
        for axes, (title, path) in zip(grid, files.items(), strict=True):
            rows = read_csv(path)
            names = sorted({row["class"] for row in rows} - {""})
            palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
            colours = {name: palette(index) for index, name in enumerate(names)}
            for domain, marker, edge in (("source", "o", "none"), ("target", "^", "black")):
                subset = [row for row in rows if row["domain"] == domain]
                x, y = ([float(row[key]) for row in subset] for key in "xy")
                fills = [colours.get(row["class"], (0.7, 0.7, 0.7, 1)) for row in subset]
                axes.scatter(x, y, 18, fills, marker=marker, edgecolors=edge, lw=0.3, label=domain)
            axes.set(title=title, xticks=[], yticks=[])
            axes.legend()


def plot_round_embeddings(
    points: np.ndarray,
    source_labels: np.ndarray,
    by_round: Sequence[np.ndarray],
    classes: list[str],
    file: Path,
) -> None:
    """Colour the same `points`, source first, by the first and the last round's predictions."""
    source, target = np.split(points, [len(source_labels)])
    palette = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    rounds = sorted({0, len(by_round) - 1})
    with create_figure(file, len(rounds), size=(6.0, 6.0)) as grid:
        for axes, index in zip(grid, rounds, strict=True):
            labels = by_round[index]
            layers: list[tuple[np.ndarray, dict[str, Any]]] = [
                (source, {"c": palette(source_labels % palette.N), "marker": "+"}),
                (target, {"c": palette(labels % palette.N), "marker": "."}),
                (target[labels != by_round[0]], {"c": "none", "edgecolors": "black"}),
            ]
            for subset, style in layers:
                axes.scatter(subset[:, 0], subset[:, 1], s=24, lw=0.6, **style)
            axes.set(title="After adaptation" if index else "Source only", xticks=[], yticks=[])
        markers = {"source": "+", "target": ".", "relabelled": "o"}
        names = [*markers, *(name[:30] for name in classes[: 2 * MAX_CLASS_COUNT])]
        handles: list[Any] = [
            Line2D([], [], c="k", marker=m, mfc="none", ls="") for m in markers.values()
        ]
        handles += [
            Patch(color=palette(index % palette.N)) for index in range(len(names) - len(markers))
        ]
        grid[0].figure.legend(handles, names, loc="outside lower center", ncols=3 * len(rounds))
