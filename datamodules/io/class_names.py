"""Reject names that would silently become a class: misspellings, synonyms and placeholders."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher, get_close_matches
from typing import NamedTuple

from datamodules.errors import InputError
from datamodules.io.label_files import LabelRow
from datamodules.io.listing import normalise_class_name

MIN_TYPO_SIMILARITY = 0.75
MAX_COMPARED_LENGTH = 200
MIN_MISSPELT_WORD_LENGTH = 3  # Shorter words are identifiers, as in "letter A" and "letter B".
MAX_MISSPELLING_FRACTION = 0.25  # Of the image count of the correct spelling.
# Matched against a normalised name: what annotation tools and people write in place of a label.
PLACEHOLDER = re.compile(
    r"[?.\-\u2013\u2014]+|#?n/a|null|nan|tbd|todo|idk|skip(ped)?|(un|not-?)sure|(don.?t|donot)know"
    r"|(un|non?-?|not-?|to-?(be)?-?)(label|annotat|classif|sort|categori[sz]|tag)[a-z]{0,4}"
)
CSV_CONSENT = "give its row the value yes in a CSV column named 'new'"
OPTION_CONSENT = "pass --allow-new-classes true"


class NamePolicy(NamedTuple):
    allows_new_classes: bool = False  # A new name must still not resemble a class.
    confirmed_classes: Collection[str] = ()  # Those of an earlier run, which are always valid.


def is_placeholder(name: str) -> bool:
    return bool(PLACEHOLDER.fullmatch(normalise_class_name(name)))


def validate_new_name(row: LabelRow, classes: Sequence[str], policy: NamePolicy) -> None:
    """`row.label` is none of `classes`. A row that is marked new is always valid."""
    if row.is_new or row.label in policy.confirmed_classes:
        return
    problem = f"{row.context}: {row.label!r} is no source class."
    if is_placeholder(row.label):
        raise InputError(
            f"{problem} Leave the label empty to skip an image, or write 'unknown' if it belongs "
            "to no class."
        )
    if re.search("[\udc80-\udcff]", row.label):
        raise InputError(f"{problem} Save the file as CSV UTF-8.")
    if similar := next((name for name in classes if is_similar_name(row.label, name)), None):
        raise InputError(f"{problem} Closest match: {similar!r}. If it is new, {CSV_CONSENT}.")
    if not policy.allows_new_classes:
        (closest,) = get_close_matches(row.label, classes, n=1, cutoff=0)
        raise InputError(
            f"{problem} Closest match: {closest!r}. If it is a new class and no synonym, "
            f"{CSV_CONSENT}, or {OPTION_CONSENT}."
        )


def is_similar_name(label: str, name: str) -> bool:
    first = normalise_class_name(label)[:MAX_COMPARED_LENGTH]
    second = normalise_class_name(name)[:MAX_COMPARED_LENGTH]
    if len(first) == len(second) and (
        sorted(first) == sorted(second) or sum(map(str.__ne__, first, second)) == 1
    ):
        return True
    return SequenceMatcher(None, first, second).ratio() >= MIN_TYPO_SIMILARITY


def validate_source_names(
    counts_by_source: Sequence[Mapping[str, int]], policy: NamePolicy
) -> None:
    """Each mapping has one source's image count by class name.

    Real classes may differ in one letter. So a misspelling must also be a plural, be rare, or
    never share a source with the other spelling.
    """
    totals = sum(map(Counter, counts_by_source), Counter[str]())
    if policy.allows_new_classes or totals.keys() <= set(policy.confirmed_classes):
        return
    if name := next(filter(is_placeholder, totals), None):
        raise InputError(
            f"--source has a class {name!r}, which seems to hold images without a label. Move "
            f"them out of --source. If it is a class, {OPTION_CONSENT}."
        )
    names_by_variant: dict[str, list[str]] = {}
    for name, count in totals.most_common():
        variants = _list_spelling_variants(name)
        similar_names = (other for key in variants for other in names_by_variant.get(key, ()))
        for other in dict.fromkeys(similar_names):
            singular, plural = sorted(map(normalise_class_name, (name, other)), key=len)
            if (
                plural == f"{singular}s"
                or count <= MAX_MISSPELLING_FRACTION * totals[other]
                or not any(name in counts and other in counts for counts in counts_by_source)
            ):
                raise InputError(
                    f"--source has the classes {other!r} ({totals[other]:,} images) and {name!r} "
                    f"({count:,}), which differ by a typing error. Correct one. If they are two "
                    f"classes, {OPTION_CONSENT}."
                )
        for key in variants:
            names_by_variant.setdefault(key, []).append(name)


def _list_spelling_variants(name: str) -> Iterable[str]:
    """Two names share a variant if one edit within a word of letters separates them."""
    text = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")[:MAX_COMPARED_LENGTH]
    words = re.finditer(rf"\b[a-z]{{{MIN_MISSPELT_WORD_LENGTH},}}\b", text)
    indices = (index for word in words for index in range(*word.span()))
    return [text, *(text[:index] + text[index + 1 :] for index in indices)]
