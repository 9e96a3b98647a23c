"""Tables, as LaTeX, and as Markdown that is also aligned for a terminal."""

import re
from collections.abc import Sequence
from statistics import mean, stdev
from typing import NamedTuple

LATEX_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "#$%&_{}"}
    | {character: rf"\char{ord(character)}{{}}" for character in "[*"}  # Ambiguous after a row.
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "±": r"$\pm$"}
)


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def to_markdown(self) -> str:
        return f"## {self.title}\n\n{format_grid(self.header, self.rows)}"

    def to_latex(self) -> str:
        """Needs the booktabs package."""
        header, *rows = (
            " & ".join(cell.translate(LATEX_ESCAPES) for cell in row) + r" \\"
            for row in (self.header, *self.rows)
        )
        return "\n".join(
            [
                r"\begin{table}",
                rf"\caption{{{self.title.translate(LATEX_ESCAPES)}}}",
                rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}",
                "\\end{table}\n",
            ]
        )


def format_grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[re.sub(r"[\\|<\[*`]", r"\\\g<0>", cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)


def format_percentage(fractions: Sequence[float]) -> str:
    """Format the mean and, for several values, the sample standard deviation."""
    if not fractions:
        return "-"
    deviation = f" ± {100 * stdev(fractions):.1f}" if len(fractions) > 1 else ""
    return f"{100 * mean(fractions):.1f}{deviation}"
