"""List a user's own data set: its classes, and the files of each split."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from datamodules.errors import InputError
from datamodules.io import label_files, listing
from datamodules.io.added_classes import (
    find_added_rows,
    include_unknown,
    list_label_rows,
    validate_added_rows,
)
from datamodules.io.class_file import read_class_descriptions, read_class_renames
from datamodules.io.class_names import NamePolicy, validate_new_name, validate_source_names
from datamodules.io.label_files import LabelRow
from datamodules.io.listing import UNLABELLED, DatasetIndex, FileList, normalise_class_name

MAX_CLASS_COUNT = 2_000
LAYOUT_NAME = re.compile(
    r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval|source|target|images|labels|masks|annotations)"
    r"-?(set|data|\d*)"
)


def list_user_dataset(
    sources: Sequence[Path],
    target: Path,
    labels: Path | None = None,
    test: Path | None = None,
    validation: Path | None = None,
    class_file: Path | None = None,
    name_policy: NamePolicy | None = None,
    rename_file: Path | None = None,
) -> DatasetIndex:
    """Classes that only `labels` has come last. `test` may also have `unknown`, one past them.

    Without a `name_policy` no name is validated, as for inputs that a run has already accepted.
    """
    described = read_class_descriptions(class_file) if class_file else {}
    classes = _list_classes(sources, [row.label for row in described])
    descriptions = {
        classes[listing.get_class_index(row.label, classes, row.context)]: description
        for row, description in described.items()
    }
    listing.require_directory(target, "--target")
    pool = FileList(target, dict.fromkeys(listing.list_files_recursively(target), UNLABELLED))
    source = _list_labelled_files(sources, "--source", classes)
    if name_policy:
        source_classes = [classes[label] for label in sorted(set(source.labels.values()))]
        validate_source_names([_count_images_by_class(s, classes) for s in sources], name_policy)
        _validate_described_rows(list(described), source_classes, name_policy)
    renames = {name: name for name in classes}
    if rename_file:
        for name, new_name in read_class_renames(rename_file).items():
            renames[classes[listing.get_class_index(name, classes, str(rename_file))]] = new_name
        if len(classes := sorted(set(renames.values()) - {""})) < 2:
            raise InputError(f"--rename-classes ({rename_file}) leaves fewer than two classes.")
        source = _rename_labels(source, list(renames.values()), classes)
        descriptions = {renames[name]: text for name, text in descriptions.items() if renames[name]}
    added = find_added_rows(list_label_rows(labels), classes) if labels else []
    if name_policy:
        validate_added_rows(added, classes, name_policy)
    if len(classes := classes + [row.label for row in added]) > MAX_CLASS_COUNT:
        raise InputError(f"--labels ({labels}) brings the class count above {MAX_CLASS_COUNT:,}.")
    if labels and labels.is_file():
        given = label_files.read_pool_labels(labels, pool, classes)
    else:
        given = _list_labelled_files([labels], "--labels", classes)

    def list_held_out(path: Path | None, option: str, valid_classes: list[str]) -> FileList:
        """The source's original names are valid too."""
        new_names = {name: name for name in valid_classes} | renames
        files = _list_labelled_files([path], option, list(new_names))
        return _rename_labels(files, list(new_names.values()), valid_classes)

    return DatasetIndex(
        classes,
        source,
        pool,
        given,
        validation=list_held_out(validation, "validation", classes),
        test=list_held_out(test, "--test", include_unknown(classes)),
        is_user_data=True,
        descriptions=descriptions,
        added_class_count=len(added),
    )


def _rename_labels(files: FileList, new_names: Sequence[str], classes: Sequence[str]) -> FileList:
    """`new_names` is by old label. The images of a class without a new name are left out."""
    indices = {name: index for index, name in enumerate(classes)}
    labels = {path: indices[new_names[i]] for path, i in files.labels.items() if new_names[i]}
    return files._replace(labels=labels)


def _list_classes(sources: Sequence[Path], described: Iterable[str]) -> list[str]:
    """Across sources and within a CSV, names that differ only in case or spacing are one class."""
    classes: dict[str, str] = {}
    for source in sources:
        if source.is_file():
            names = list(dict.fromkeys(row.label for row in label_files.iterate_label_rows(source)))
        else:
            listing.require_directory(source, "--source")
            names = [directory.name for directory in listing.list_subdirectories(source)]
            _validate_directory_names(source, names)
        for name in names:
            classes.setdefault(normalise_class_name(name), name)
    classes = {normalise_class_name(name): name for name in described} | classes
    if not 2 <= len(classes) <= MAX_CLASS_COUNT:
        raise InputError(
            f"--source ({', '.join(map(str, sources))}) has {len(classes):,} classes. It needs "
            f"2 to {MAX_CLASS_COUNT:,}, as a subdirectory of images for each or as labels in a CSV."
        )
    return sorted(classes.values())


def _validate_described_rows(
    rows: Sequence[LabelRow], source_classes: Sequence[str], policy: NamePolicy
) -> None:
    """A misspelling or a synonym leaves its source class without a row of its own."""
    source_keys = set(map(normalise_class_name, source_classes))
    described_keys = {normalise_class_name(row.label) for row in rows}
    undescribed = [n for n in source_classes if normalise_class_name(n) not in described_keys]
    for row in rows:
        if undescribed and normalise_class_name(row.label) not in source_keys:
            validate_new_name(row, undescribed, policy)


def _count_images_by_class(source: Path, classes: Sequence[str]) -> Counter[str]:
    """A class with a row that is marked new is confirmed, and so is left out."""
    if not source.is_file():
        directories = listing.list_subdirectories(source)
        names = (classes[listing.get_class_index(d.name, classes, "--source")] for d in directories)
        sizes = (len(listing.list_files_recursively(d, parent=source)) for d in directories)
        return Counter(dict(zip(names, sizes, strict=True)))
    match_label = label_files.create_label_matcher(classes)
    counts, confirmed = Counter[str](), set()
    for row in label_files.iterate_label_rows(source):
        counts[name := classes[match_label(row)]] += 1
        if row.is_new:
            confirmed.add(name)
    return Counter({name: count for name, count in counts.items() if name not in confirmed})


def _validate_directory_names(source: Path, names: Sequence[str]) -> None:
    layout_names = [name for name in names if LAYOUT_NAME.fullmatch(normalise_class_name(name))]
    if len(layout_names) > 1 and len(layout_names) >= len(names) / 2:
        raise InputError(
            f"--source ({source}) looks like a data set's root: {layout_names} are not classes. "
            f"Pass the directory of class directories, such as {source / layout_names[0]}. "
            "If these are your classes, list the images in a CSV."
        )
    spellings: dict[str, str] = {}
    for name in names:
        if (first := spellings.setdefault(normalise_class_name(name), name)) != name:
            raise InputError(
                f"The source directories '{first}' and '{name}' differ only in case or spacing. "
                "Merge them if they are one class, or else rename one."
            )


def _list_labelled_files(
    paths: Sequence[Path | None], option: str, classes: Sequence[str]
) -> FileList:
    """The names are absolute paths."""
    labels: dict[str, int] = {}
    for path in filter(None, paths):
        if path.is_file():
            label_files.read_labelled_files(path, classes, labels)
            continue
        listing.require_directory(path, option)
        files: dict[str, int] = {}
        for directory in listing.list_subdirectories(path.absolute()):
            label = listing.get_class_index(directory.name, classes, f"{option} ({path})")
            names = listing.list_files_recursively(directory, parent=path)
            files |= {f"{directory}/{name}": label for name in names}
        if not files:
            raise InputError(f"{option} ({path}) has no images in class subdirectories.")
        labels |= files
    return FileList(Path(), labels)
