"""`reshift update`: carry a run's options and a person's answers over to a grown pool."""

from pathlib import Path

from datamodules.errors import InputError
from datamodules.io.class_file import read_class_renames
from datamodules.io.csv_files import write_csv
from datamodules.io.listing import (
    PAGE_SUFFIX,
    UNKNOWN,
    UNLABELLED,
    FileList,
    format_page_name,
    list_files_recursively,
    parse_page_name,
    require_directory,
)
from datamodules.io.storage import open_atomic
from datamodules.io.user_dataset import list_user_dataset
from experiments.artifacts.answers import AnswerFile
from experiments.artifacts.labels import LabelledImage, read_labels
from experiments.artifacts.lineage import find_latest_run, list_earlier_runs
from experiments.artifacts.pool_files import compute_digests, read_digests
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.presets import ConfigOverrides
from experiments.config.resolve import expand_path, flatten_config, resolve_config, serialise_config
from experiments.config.schema import RunConfig


def list_given_labels(
    run: RunDirectory, config: RunConfig, images: list[LabelledImage]
) -> dict[str, str]:
    """Return the labels that `run` trained on, also those of images outside its pool."""
    given = {image.path: image.label for image in images if image.is_given}
    if run.read_result(allow_preliminary=True).images["given"] > len(given):
        return _read_label_option(config) or given
    return given


def _read_label_option(config: RunConfig) -> dict[str, str]:
    if not (config.labels and config.target):
        return {}
    index = list_user_dataset(
        config.sources,
        config.target,
        config.labels,
        class_file=config.classes,
        rename_file=config.rename_classes,
    )
    return {path: index.classes[label] for path, label in index.given.labels.items()}


def prepare_update(path: Path, options: ConfigOverrides, output: RunDirectory) -> RunConfig:
    """Write the answers into `output`, unless it has started, and return the new run's config."""
    previous = find_latest_run(RunDirectory(expand_path(path)))
    previous.require_finished()
    stored = previous.read_config()
    if stored.teacher or stored.checkpoint or not stored.target:
        fix = f"Update {stored.teacher}, and distil that" if stored.teacher else "Use reshift adapt"
        raise InputError(f"{previous.path} is distilled, imported or a benchmark's. {fix}.")
    if "labels" in options:
        raise InputError(f"update takes no --labels. Add them with `reshift label {path}` first.")
    values = flatten_config(serialise_config(stored))
    values |= {"precision": "auto", "reviewed": None, "labels": None, "previous": previous.path}
    config = resolve_config(values | options)
    assert config.target
    require_directory(config.target, "--target")
    if not output.is_started():
        first = [*list_earlier_runs(previous), previous][0]
        renames_file = first.renames_file if first.renames_file.exists() else stored.rename_classes
        answers = _collect_answers(first, previous, renames_file)
        paths = _locate_images(previous, stored.target, config.target, list(answers))
        output.create_directory()
        output.kept_answers_file.unlink(missing_ok=True)
        if answers:
            rows = ((paths[name], label, "yes") for name, label in answers.items())
            write_csv(output.kept_answers_file, ("path", "label", "new"), rows)
        if renames_file:
            with open_atomic(output.kept_renames_file) as stream:
                stream.write(renames_file.read_bytes())
    files = {"labels": output.kept_answers_file, "rename_classes": output.kept_renames_file}
    return resolve_config(values | {k: v for k, v in files.items() if v.exists()} | options)


def _collect_answers(
    first: RunDirectory, previous: RunDirectory, renames_file: Path | None
) -> dict[str, str]:
    """The page's store supersedes the given labels. An audit's answers fill in other images."""
    config, images = previous.read_config(), read_labels(previous.labels_file)
    assert config.target
    pool = FileList(config.target, {image.path: UNLABELLED for image in images})
    classes = previous.read_result().classes
    renames = read_class_renames(renames_file) if renames_file else {}
    current_classes = {renames.get(name, name) for name in classes} - {""}
    if first.answers_file.exists():
        answers = AnswerFile(first.answers_file, pool, sorted(current_classes), True).read()
    else:
        answers = list_given_labels(previous, config, images)
    valid_labels = current_classes | set(answers.values()) | {UNKNOWN}
    for run in reversed([*list_earlier_runs(previous), previous]):
        for name, label in AnswerFile(run.audit_sample_file, pool, classes, True).read().items():
            if renames.get(label, label) in valid_labels:
                answers.setdefault(name, renames.get(label, label))
    return answers


def _locate_images(
    previous: RunDirectory, old_root: Path, new_root: Path, names: list[str]
) -> dict[str, str]:
    """Return each image's path in the new pool, or else its old path. Its content must be equal."""
    at_old_path = {name: d.hex() for name, d in compute_digests(old_root, names).items()}
    expected = at_old_path | read_digests(previous)
    page_indices = {name: parse_page_name(old_root, name)[1] for name in names}
    files = list_files_recursively(new_root) if names else []
    by_digest = {digest.hex(): name for name, digest in compute_digests(new_root, files).items()}
    paths = {}
    for name, page_index in page_indices.items():
        # A stack is found by its first page, whose digest is the file's.
        first_page = name if page_index is None else PAGE_SUFFIX.sub("#page=1", name)
        if file_name := by_digest.get(expected.get(first_page, "")):
            paths[name] = format_page_name(file_name, page_index or 0, 1 + (page_index is not None))
        elif name in at_old_path and at_old_path[name] == expected[name]:
            paths[name] = str(old_root / name)
        else:
            raise InputError(
                f"{old_root / name} has an answer, but it has changed or is missing, and "
                f"{new_root} has no copy. Restore the image."
            )
    return paths
