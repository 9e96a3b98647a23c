"""What the page can read and change. Each method is one URL, and they run under one lock."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from datamodules.errors import InputError
from experiments.artifacts.run_directory import RunDirectory
from experiments.audit.procedure import AuditOptions
from experiments.labelling.answer_store import AnswerStore
from experiments.labelling.job import AdaptationJob
from experiments.labelling.run_view import Filter, GalleryQuery, RunView
from experiments.labelling.task import EXAMPLE_COUNT, Task

QUEUE_SIZE = 100
PAGE_SIZE = 60
GROUP_SIZE = 11
NEIGHBOUR_COUNT = 6
HISTORY_SIZE = 50
WITHDRAWN_NOTE = "You withdrew this answer after the run had started with it."

Json = dict[str, Any]
ClassName = Annotated[str, Field(max_length=255, pattern=r"^[^\x00-\x1f]*$")]


class PageRequest(BaseModel):
    """The fields of all requests. An image is named by its run and its index in that run."""

    run: int = 0
    mode: Literal["label", "audit"] = "label"
    id: str | None = Field(None, max_length=64)  # Of an edit.
    index: int = 0
    previous: dict[int, str] = {}  # By index, the answer that the page showed.
    label: ClassName | None = None
    new_label: ClassName = ""
    is_new: bool = False  # The user has confirmed that `label` is a new class.
    precision: float | None = None
    filter: Filter = "all"
    min_confidence: float = 0
    max_confidence: float = 1
    is_descending: bool = False
    page: int = Field(0, ge=0)


class PageApi:
    def __init__(self, run: RunDirectory) -> None:
        self.task = Task(run)
        self.job = AdaptationJob(self.task)

    @contextmanager
    def _open_store(self, request: PageRequest) -> Iterator[tuple[RunView, AnswerStore]]:
        view = self.task.get_view(request.run)
        for index in (request.index, *request.previous):
            if not 0 <= index < len(view.paths):
                raise InputError(f"There is no image {index}.")
        store = (
            self.task.get_audit(request.run).store if request.mode == "audit" else self.task.store
        )
        with store.file.lock:
            yield view, store

    def get_progress(self, request: PageRequest) -> Json:
        return self.job.get_progress()

    def get_task(self, request: PageRequest) -> Json:
        progress, runs = self.job.get_progress(), []
        for number, run in enumerate(self.task.runs):
            is_open = run.audit_plan_file.exists() and bool(
                self.task.create_hidden_mask(number).any()
            )
            runs.append({"name": run.path.name, "hasOpenAudit": is_open})
        return {"runs": runs, "progress": progress, "file": str(self.task.store.file.path)}

    def get_description(self, request: PageRequest) -> Json:
        with self._open_store(request) as (view, _):
            return {"lines": self.task.describe_run(request.run), "isFinished": view.is_finished}

    def get_queue(self, request: PageRequest) -> Json:
        """An audit's items have no suggestions, which would bias its answers."""
        with self._open_store(request) as (view, store):
            answers = store.file.read()
            state = {
                "classes": self._list_classes(view, store, answers),
                "answerCount": len(answers),
            }
            if request.mode == "audit":
                return state | self.task.get_audit(request.run).get_state()
            is_open = ~view.create_mask(answers) & ~self.task.create_hidden_mask(request.run)
            names = store.translate_names(view.names)
            indices = view.queue[is_open[view.queue]][:QUEUE_SIZE].tolist()
            return state | {"items": [self._describe_item(view, names, index) for index in indices]}

    def _describe_item(self, view: RunView, names: list[str], index: int) -> Json:
        labels = [label for label, _ in view.list_top_classes(index)]
        if not view.is_given[index]:
            labels.insert(0, view.labels[index])
        return {
            "index": index,
            "path": view.paths[index],
            "suggestions": list(dict.fromkeys(names[label] for label in labels)),
            "note": WITHDRAWN_NOTE if view.is_given[index] else "",
        }

    def _list_classes(
        self, view: RunView, store: AnswerStore, answers: dict[str, str]
    ) -> list[Json]:
        """A class without source images gets answered images as its examples."""
        examples: dict[str, list[str]] = {name: [] for name in store.list_classes()}
        source_renames = self.task.store.read_renames()
        for source_name, name in source_renames.items():
            urls = [f"example/small/{index}" for index in self.task.examples.get(source_name, ())]
            examples.get(name if name in examples else source_name, []).extend(urls)
        number = [run.path for run in self.task.runs].index(view.run.path)
        for path, name in answers.items():
            if len(examples[name]) < EXAMPLE_COUNT and path in view.indices:
                examples[name].append(f"image/small/{number}/{view.indices[path]}")
        counts = Counter(answers.values())
        return [
            {
                "name": name,
                "examples": urls[:EXAMPLE_COUNT],
                "answerCount": counts[name],
                "hasSource": name in source_renames.values(),
            }
            for name, urls in examples.items()
        ]

    def get_similar(self, request: PageRequest) -> Json:
        with self._open_store(request) as (view, store):
            is_candidate = view.labels == view.labels[request.index]
            is_candidate &= ~view.create_mask(store.file.read())
            is_candidate &= ~self.task.create_hidden_mask(request.run)
            indices = view.find_similar(request.index, is_candidate, GROUP_SIZE)
            return {"items": [{"index": index, "path": view.paths[index]} for index in indices]}

    def get_gallery(self, request: PageRequest) -> Json:
        """For an audit it has only the audit's answers, without the model's labels."""
        with self._open_store(request) as (view, store):
            answers, is_audit = store.file.read(), request.mode == "audit"
            names = self.task.store.translate_names(view.names)
            is_changed, earlier_labels = self.task.compare_with_earlier(request.run)
            query = GalleryQuery(
                request.label or None,
                filter=request.filter,
                min_confidence=request.min_confidence,
                max_confidence=request.max_confidence,
                is_descending=request.is_descending,
            )
            if is_audit:
                paths = (path for path in reversed(answers) if query.label in (None, answers[path]))
                indices = visible = np.array([view.indices[path] for path in paths], dtype=int)
            else:
                indices = view.filter_images(query, names, answers, is_changed)
                visible = indices[~self.task.create_hidden_mask(request.run)[indices]]
            page_count = max(ceil(len(visible) / PAGE_SIZE), 1)
            page, cells = min(request.page, page_count - 1), []
            for index in visible[page * PAGE_SIZE :][:PAGE_SIZE].tolist():
                path = view.paths[index]
                cells.append({"index": index, "path": path, "answer": answers.get(path, "")})
                if not is_audit:
                    cells[-1] |= {
                        "label": names[view.labels[index]],
                        "confidence": float(view.confidence[index]),
                        "isFlagged": bool(view.is_flagged[index]),
                        "earlierLabel": earlier_labels[index] if is_changed[index] else "",
                    }
            return {
                "cells": cells,
                "page": page,
                "pageCount": page_count,
                "imageCount": len(visible),
                "hiddenCount": len(indices) - len(visible),
                "classes": store.list_classes(),
            }

    def get_details(self, request: PageRequest) -> Json:
        with self._open_store(request) as (view, store):
            index, answers = request.index, store.file.read()
            store.history.refresh()
            history = [
                {"time": record.time, "label": record.edit.answers[view.paths[index]][1]}
                for record in store.history.records
                if view.paths[index] in record.edit.answers
            ]
            details: Json = {"history": history, "topClasses": [], "neighbours": []}
            if request.mode == "label":
                names = store.translate_names(view.names)
                details["topClasses"] = [(names[i], p) for i, p in view.list_top_classes(index)]
                details["neighbours"] = self._list_neighbours(request, view, names, answers)
            return details

    def _list_neighbours(
        self, request: PageRequest, view: RunView, names: list[str], answers: dict[str, str]
    ) -> list[Json]:
        if (details := view.details) is None:
            return []
        vector, neighbours = details.vectors[request.index], []
        for index in view.find_similar(request.index, view.create_mask(answers), NEIGHBOUR_COUNT):
            url, label = f"image/small/{request.run}/{index}", answers[view.paths[index]]
            neighbours.append((float(details.vectors[index] @ vector), url, label, "your answer"))
        similarities = details.source_vectors @ vector
        for row in np.argsort(-similarities)[:NEIGHBOUR_COUNT]:
            key = Path(details.source_paths[row]).parts[-2:]
            if key in self.task.source_indices:
                url, label = (
                    f"example/small/{self.task.source_indices[key]}",
                    names[details.source_labels[row]],
                )
                neighbours.append((float(similarities[row]), url, label, "source"))
        nearest = sorted(neighbours, reverse=True)[:NEIGHBOUR_COUNT]
        return [{"url": url, "label": label, "origin": origin} for _, url, label, origin in nearest]

    def get_history(self, request: PageRequest) -> Json:
        with self._open_store(request) as (_, store):
            store.history.refresh()
            records = store.history.records[::-1][:HISTORY_SIZE]
            return {"records": [(r.time, r.action, r.edit.description) for r in records]}

    def get_name(self, request: PageRequest) -> Json:
        with self._open_store(request) as (_, store):
            name, similar = store.resolve_name(request.label or "")
            return {"name": name, "similar": similar}

    def save_answers(self, request: PageRequest) -> Json:
        with self._open_store(request) as (view, store):
            previous = {view.paths[index]: label for index, label in request.previous.items()}
            if request.mode == "audit":
                audit = self.task.get_audit(request.run).audit
                if not previous.keys() <= audit.read_answers(audit.read_plan()).keys():
                    raise InputError("This image is not in the audit's random sample.")
            store.save_answers(request.id or "", previous, request.label or "", request.is_new)
            return self._finish_edit(request)

    def undo_edit(self, request: PageRequest) -> Json:
        return self._revert_edit(request, "undo")

    def redo_edit(self, request: PageRequest) -> Json:
        return self._revert_edit(request, "redo")

    def _revert_edit(self, request: PageRequest, action: Literal["undo", "redo"]) -> Json:
        with self._open_store(request) as (view, store):
            if (edit := store.revert(action, request.id)) is None:
                raise InputError(f"There is nothing to {action}.")
            paths = [path for path, (_, label) in edit.answers.items() if not label]
            indices = [view.indices[path] for path in paths[:QUEUE_SIZE] if path in view.indices]
            names = self.task.store.translate_names(view.names)
            reopened = [self._describe_item(view, names, index) for index in indices]
            if request.mode == "audit":
                reopened = [item | {"suggestions": [], "note": ""} for item in reopened]
            return self._finish_edit(request) | {
                "reopened": reopened,
                "description": edit.description,
            }

    def _finish_edit(self, request: PageRequest) -> Json:
        if request.mode == "audit":
            self.task.get_audit(request.run).advance()
        return self.get_queue(request)

    def rename_class(self, request: PageRequest) -> Json:
        with self._open_store(request) as (_, store):
            store.rename_class(request.id or "", request.label or "", request.new_label.strip())
            return {}

    def start_adaptation(self, request: PageRequest) -> Json:
        with self.task.store.file.lock:
            self.job.start()
        return self.job.get_progress()

    def start_audit(self, request: PageRequest) -> Json:
        with self._open_store(request := request.model_copy(update={"mode": "audit"})):
            options = AuditOptions(
                min_precision=request.precision, class_name=request.label or None
            )
            self.task.get_audit(request.run).start(options)
            return self.get_queue(request)

    def publish_audit(self, request: PageRequest) -> Json:
        with self._open_store(request := request.model_copy(update={"mode": "audit"})):
            self.task.get_audit(request.run).advance(should_publish=True)
            return self.get_queue(request)
