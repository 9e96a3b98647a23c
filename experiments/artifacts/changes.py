"""changes.csv: how a run's labels differ from those of the run that it repeats."""

from collections import Counter

from datamodules.io.csv_files import write_csv
from experiments.artifacts.labels import read_labels
from experiments.artifacts.pool_files import read_digests
from experiments.artifacts.run_directory import RunDirectory

KINDS = ("changed", "new", "removed")


def write_changes(previous: RunDirectory, run: RunDirectory) -> dict[str, int]:
    """Return the count of each kind. Images are matched by content, so they may have moved."""
    old_digests, new_digests = read_digests(previous), read_digests(run)
    if not old_digests:  # An earlier release stored none.
        new_digests = {}
    old_images, new_images = read_labels(previous.labels_file), read_labels(run.labels_file)
    old_answers = {old_digests.get(image.path, image.path): image.answer for image in old_images}
    rows = []
    for image in new_images:
        before = old_answers.get(new_digests.get(image.path, image.path), "")
        if before != image.answer:
            rows.append((image.path, "changed" if before else "new", before, image.answer))
    new_keys = {new_digests.get(image.path, image.path) for image in new_images}
    for image in old_images:
        if old_digests.get(image.path, image.path) not in new_keys:
            rows.append((image.path, "removed", image.answer, ""))
    rows.sort(key=lambda row: KINDS.index(row[1]))
    write_csv(run.changes_file, ("path", "change", "previous_label", "new_label"), rows)
    counts = Counter(row[1] for row in rows)
    return {kind: counts[kind] for kind in KINDS}
