"""A finished run's outputs for its own images, from which a smaller network learns."""

from dataclasses import replace

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch.nn import functional

from datamodules.base import AdaptationDataModule
from datamodules.errors import InputError
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.schema import RunConfig
from experiments.hardware import get_worker_batch_size, select_accelerator, select_stored_precision
from experiments.methods.features import FeatureExtractor
from experiments.models.model_io import InferenceModel
from experiments.runner.inputs import load_data
from experiments.training.stage import TeacherOutputs
from peerreview.transduction.trust import fit_temperature


@torch.no_grad()
def compute_teacher_outputs(
    config: RunConfig, student_data: AdaptationDataModule
) -> TeacherOutputs:
    assert config.teacher
    model = InferenceModel(RunDirectory(config.teacher))
    paths = {
        key: getattr(config, key)
        for key in ("source", "target", "labels", "classes", "rename_classes", "data", "lists")
    }
    teacher_config = replace(
        model.config,
        **paths,
        test=None,
        previous=config.teacher,
        accelerator=config.accelerator,
        precision=select_stored_precision(model.config.precision),
    )
    data = load_data(teacher_config, student_data.track_progress)
    if data.classes != model.classes:
        raise InputError(
            f"The classes have changed since {config.teacher} was trained. Adapt again first."
        )
    device = torch.device(select_accelerator(config.accelerator))
    input_size = max(data.pixels.item_shape[0], *(spec.size for spec in model.config.backbones))
    size, store = get_worker_batch_size(input_size, device), data.label_store
    if model.is_frozen:  # The features are usually in the cache.
        extractor = FeatureExtractor(teacher_config, model.fine_tuned_state)
        (data := extractor.create_datamodule(data)).setup()
        size = data.get_inference_batch_size(device)

    def compute_columns(chunk: slice) -> torch.Tensor:
        indices = np.arange(chunk.start, chunk.stop)
        features = data.inputs[indices].to(device)
        if model.is_frozen:
            logits = model.head(
                features, torch.from_numpy(indices < len(store.source_indices)).to(device)
            )
        else:
            logits = model.head(features := model.encoder(features))
        return torch.column_stack(
            [logits, model.ood_detector.compute_scores(features).unknown_logit]
        ).cpu()

    model.to(device)
    columns = torch.cat(list(map(compute_columns, gen_batches(len(store.labels), size))))
    logits, is_unknown = columns[:, :-1], (columns[:, -1].numpy() > 0) & (store.labels < 0)
    # Halfway from chance to 1. Sharper labels hide which classes the teacher finds similar.
    mean_confidence = (1 + 1 / len(data.classes)) / 2
    temperature = fit_temperature(logits[store.pool_indices].numpy(), mean_confidence)
    soft_labels, given = (
        (logits / temperature).softmax(dim=1),
        torch.from_numpy(store.labels[store.given_indices]),
    )
    soft_labels[store.given_indices] = functional.one_hot(given, len(data.classes)).float()
    soft_labels[torch.from_numpy(is_unknown)] = 1 / len(data.classes)
    return TeacherOutputs(soft_labels, (logits / model.temperature).softmax(dim=1), is_unknown)
