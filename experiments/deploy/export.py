"""Export a run's model as one ONNX file, including its preprocessing and class names."""

import json
import warnings
from base64 import b64encode
from pathlib import Path

import torch
from torch import Tensor

from datamodules.errors import InputError
from datamodules.io.storage import open_atomic
from experiments.artifacts.audit_result import read_threshold
from experiments.artifacts.run_directory import RunDirectory
from experiments.deploy.onnx_backend import FEATURES_NAME, FORMAT, INPUT_NAME, OUTPUT_NAMES
from experiments.deploy.preprocessing import resize_and_pad
from experiments.deploy.serialisation import serialise_program
from experiments.models.model_io import InferenceModel
from experiments.process_state import preserve_process_state

MAX_MODEL_BYTES = 2**31 - 2**24  # Slightly below protobuf's message size limit.


class ExportModel(InferenceModel):
    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return super().forward(resize_and_pad(images, self.options))


def export_onnx(run: RunDirectory, output_path: Path, precision: str = "32") -> None:
    """An int8 file takes one image per call: a batch would share its quantisation ranges."""
    is_int8, axes = precision == "int8", {1: "height", 2: "width"}
    if is_int8 and not run.read_config().teacher:  # Frozen backbones lose too much accuracy.
        raise InputError(
            "--precision int8 exports only a distilled run. Use `reshift distill` first."
        )
    model = ExportModel(run).to(memory_format=torch.contiguous_format)
    model.ood_detector = model.ood_detector.remove_image_features()
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > MAX_MODEL_BYTES:
        raise InputError("The model exceeds ONNX's limit of 2 GB per file. Use smaller backbones.")
    loggers = "torch.onnx", "onnxscript", "onnx_ir"
    with open_atomic(output_path) as file, preserve_process_state(*loggers):
        warnings.simplefilter("ignore")  # The exporter's warnings concern torch's internals.
        try:
            program = torch.onnx.export(
                model,
                (torch.zeros(1 if is_int8 else 2, 37, 53, 3, dtype=torch.uint8),),
                input_names=[INPUT_NAME],
                output_names=[*OUTPUT_NAMES, FEATURES_NAME],
                dynamic_shapes=(axes if is_int8 else axes | {0: "count"},),
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = " ".join(str(error.__cause__ or error).split())[:300]
            raise InputError(f"torch cannot export this backbone to ONNX: {cause}") from None
        assert program is not None
        metadata: dict[str, object] = {
            "classes": model.classes,
            "preprocessing": model.options._asdict(),
        }
        metadata["has_run_precision"] = not is_int8 and model.config.precision == "32"
        for key, value in {"format": FORMAT, **metadata}.items():
            program.model.metadata_props[key] = json.dumps(value)
        if threshold := read_threshold(run):
            program.model.metadata_props["threshold"] = threshold.model_dump_json()
        if run.drift_file.exists():
            program.model.metadata_props["drift"] = b64encode(run.drift_file.read_bytes()).decode()
        file.write(serialise_program(program, is_int8))
