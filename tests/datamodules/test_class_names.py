"""Names that must not silently become classes, and files that must not become labels."""

import pytest

from datamodules.errors import InputError
from datamodules.io.class_names import NamePolicy, validate_source_names
from datamodules.io.user_dataset import list_user_dataset
from experiments.models.text_tower import clean_prompts

PERMISSIVE = NamePolicy(allows_new_classes=True)


@pytest.fixture
def list_classes(dataset):
    def list_with(policy=None, sources=("source",), **contents):
        files = {key: dataset / f"{key}.csv" for key in contents}
        for key, file in files.items():
            file.write_text(contents[key])
        paths = [dataset / source for source in sources]
        options = files | {"name_policy": policy or NamePolicy()}
        return list_user_dataset(paths, dataset / "target", **options).classes

    return list_with


@pytest.mark.parametrize("label", ["gren", "greens", "geren", "rad", "unkown"])
def test_a_likely_typing_error_is_a_class_only_if_marked_new(list_classes, label):
    with pytest.raises(InputError, match="Closest match"):
        list_classes(PERMISSIVE, labels=f"path,label\nred/red0.png,{label}\n")
    assert list_classes(labels=f"path,label,new\nred/red0.png,{label},yes\n")[-1] == label


def test_a_possible_synonym_needs_consent(list_classes):
    labels = "path,label\nred/red0.png,crimson\nred/red1.png,Unknown\n"
    with pytest.raises(InputError, match=r"'crimson' is no source class.*--allow-new-classes"):
        list_classes(labels=labels)
    for policy in (PERMISSIVE, NamePolicy(confirmed_classes=["crimson"])):
        assert list_classes(policy, labels=labels)[-2:] == ["crimson", "unknown"]


@pytest.mark.parametrize("label", ["?", "n/a", "N/A", "#N/A", "-", "not sure", "don't know"])
def test_a_placeholder_is_no_label(list_classes, label):
    with pytest.raises(InputError, match="Leave the label empty"):
        list_classes(PERMISSIVE, labels=f"path,label\nred/red0.png,{label}\n")


@pytest.mark.parametrize("name", ["greens", "emerald"])
def test_a_described_class_cannot_replace_a_source_class(list_classes, name):
    with pytest.raises(InputError, match=f"'{name}' is no source class. Closest match: 'green'"):
        list_classes(class_file=f"label\nred\nblue\n{name}\n")
    assert name in list_classes(class_file=f"label\nred\nblue\ngreen\n{name}\n")
    assert name in list_classes(class_file=f"label,new\n{name},yes\n")


def test_a_misspelling_in_a_source_csv_is_refused(list_classes, dataset):
    rows = [f"{path},{path.parent.name}" for path in sorted(dataset.glob("source/*/*"))]
    (dataset / "a.csv").write_text("\n".join(["path,label", *rows]).replace(",green", ",gren", 1))
    with pytest.raises(InputError, match=r"'green' \(7 images\) and 'gren' \(1\)"):
        list_classes(sources=["a.csv"])
    assert "gren" in list_classes(PERMISSIVE, sources=["a.csv"])


@pytest.mark.parametrize(
    "counts_by_source",
    [[{"mug": 9, "mugs": 9}], [{"grey cat": 9, "dog": 9}, {"gray cat": 9, "dog": 9}]],
)
def test_a_frequent_second_spelling_is_refused(counts_by_source):
    with pytest.raises(InputError, match="typing error"):
        validate_source_names(counts_by_source, NamePolicy())


def test_similar_names_of_real_classes_are_accepted():
    names = ["letter A", "letter B", "obj1", "obj12", "CD4+", "CD4-", "no entry", "untied", "none"]
    counts = {name: 100 if index % 2 else 1 for index, name in enumerate(names)}
    assert validate_source_names([counts | {"cat": 50, "car": 40}], NamePolicy()) is None


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_unlabelled", "not sorted", "to label"])
def test_a_source_directory_of_unlabelled_images_is_refused(list_classes, dataset, name):
    (dataset / "test/red").rename(dataset / "source" / name)
    with pytest.raises(InputError, match="images without a label"):
        list_classes()


@pytest.mark.parametrize(
    "contents",
    [
        "path,label,confidence\nred/red0.png,red,0.9912\n",
        "Path;Label;Confidence;Notes\nred/red0.png;red;0,99;\n",
        "path,label,confidence,flag\nred/red0.png,red,1.0,\n",
    ],
)
def test_every_file_of_predictions_is_refused_as_labels(list_classes, contents):
    with pytest.raises(InputError, match="a model's prediction"):
        list_classes(labels=contents)


def test_an_annotators_own_confidence_column_is_accepted(list_classes):
    assert len(list_classes(labels="path,label,confidence\nred/red0.png,red,high\n")) == 3


def test_prompts_that_differ_only_in_punctuation_stay_distinct():
    prompts = ["CD4+", "CD4-", "1.5 mm", "15 mm", "T-72_tank", "cafe\u0301"]
    assert clean_prompts(prompts) == ["cd4+", "cd4-", "1.5 mm", "15 mm", "t72 tank", "caf\u00e9"]
