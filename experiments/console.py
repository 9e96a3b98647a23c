"""Console output and progress bars."""

from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn


def create_console(quiet: bool = False) -> Console:
    """Markup is disabled, so that class and file names are printed verbatim."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=quiet)


class ProgressDisplay(Progress):
    """Transient progress bars, shown only on a terminal."""

    def __init__(self, console: Console) -> None:
        description, bar, _, remaining = self.get_default_columns()
        super().__init__(
            *(description, bar, MofNCompleteColumn(), TimeElapsedColumn(), "left", remaining),
            console=console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=600,  # Long enough to span reviews as well as training.
            disable=console.quiet or not console.is_terminal,
        )

    def track_progress(self, items: Iterable[Any], total: int, description: str) -> Iterator[Any]:
        task_id = self.add_task(description, total=total)
        try:
            for item in items:
                yield item
                self.advance(task_id)
        finally:
            self.remove_task(task_id)
