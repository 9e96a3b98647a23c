from math import ceil
from typing import NamedTuple

MAX_STEPS_PER_EPOCH, MIN_EPOCH_COUNT = 10, 40


class EpochSchedule(NamedTuple):
    """Divides each round of training steps into Lightning epochs, the unit of checkpointing."""

    steps_per_round: int
    steps_per_epoch: int

    @classmethod
    def from_step_count(cls, steps_per_round: int, round_count: int = 1) -> "EpochSchedule":
        """Make epochs short enough that an interruption loses a small fraction of the run."""
        steps_per_epoch = steps_per_round * round_count // MIN_EPOCH_COUNT
        return cls(steps_per_round, min(max(steps_per_epoch, 1), MAX_STEPS_PER_EPOCH))

    @property
    def epochs_per_round(self) -> int:
        return ceil(self.steps_per_round / self.steps_per_epoch)

    def get_step_range(self, epoch: int) -> range:
        """Return the epoch's steps, counted from the start of training."""
        round_index, epoch_in_round = divmod(epoch, self.epochs_per_round)
        steps = range(round_index * self.steps_per_round, (round_index + 1) * self.steps_per_round)
        return steps[epoch_in_round * self.steps_per_epoch :][: self.steps_per_epoch]
