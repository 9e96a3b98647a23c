"""Convert checkpoints and model.pt from format 1, in place. Other files are unchanged."""

import re
from collections.abc import Iterable
from typing import Any

import torch

# Patterns in current tensor names, and their format-1 replacements, applied in order.
FORMAT_1_TENSOR_NAMES = {
    "source_only_weight$": "first_weight",
    "source_only_mean$": "first_centre",
    "(source|target)_mean$": r"\1_centre",
    r"^backbone\.": "network.encoder.",
    r"^head\.": "network.head.",
    r"^terms\.\w+\.": "objective.",
    r"bank\.counts$": "bank.added",
    r"centroids\._extra_state$": "centres.last_complete",
    r"centroids\.values$": "centres.values",
}


def _rename_tensors(stored: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    renamed = {}
    for name in names:
        old_name = name
        for pattern, replacement in FORMAT_1_TENSOR_NAMES.items():
            old_name = re.sub(pattern, replacement, old_name)
        # The linear probe's head was the whole network.
        renamed[name] = stored.get(old_name, stored.get(old_name.replace(".head.", ".")))
    return renamed


def migrate_checkpoint(checkpoint: dict[str, Any], tensor_names: Any, data_key: str) -> None:
    if checkpoint["format"] != 1:
        return
    checkpoint["state_dict"] = _rename_tensors(checkpoint["state_dict"], tensor_names)
    old_data_key = next(key for key in checkpoint if key.endswith("DataModule"))
    checkpoint[data_key] = checkpoint.pop(old_data_key)
    old = checkpoint["callbacks"]
    evaluation = {"confusion": old["History"].pop("confusion"), **old.get("RoundRecorder", {})}
    names = {"History": "MetricHistory", "ReviewCycle": "SelfTrainingCallback"}
    names["RoundMaps"] = "RoundPredictionRecorder"
    checkpoint["callbacks"] = {new: old[name] for name, new in names.items() if name in old}
    checkpoint["callbacks"]["Evaluator"] = {"rounds": []} | evaluation
    # `global_step` counted both of a batch's updates, and now counts batches.
    loop = checkpoint["loops"]["fit_loop"]
    progress = loop["epoch_loop.manual_optimization.optim_step_progress"]["total"]
    if progress["completed"]:
        checkpoint["global_step"] = loop["epoch_loop.batch_progress"]["total"]["completed"]
        progress.update(ready=checkpoint["global_step"], completed=checkpoint["global_step"])


def migrate_model(model: dict[str, Any]) -> None:
    if model["format"] != 1:
        return
    head, detector = model["head"], model.pop("trust")
    model["architecture"] = "linear" if "bias" in head else "cosine"
    if "first_weight" in head:
        names = ("weight", "source_only_weight", "source_only_mean", "source_mean", "target_mean")
        model["architecture"], model["head"] = "centred", _rename_tensors(head, names)
    model["temperature"] = detector.pop("temperature").item()
    model["ood_detector"] = {"thresholds": detector.pop("limits"), **detector}
    model["ood_detector"]["typical_similarity"] = torch.tensor(torch.inf)  # Disables its test.
