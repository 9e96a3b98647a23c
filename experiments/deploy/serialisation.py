"""Turn an exported graph into a compact ONNX file's bytes."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch

from datamodules.errors import InputError
from experiments.deploy.onnx_backend import OUTPUT_NAMES
from experiments.models.model_io import is_exact_in_half
from experiments.onnx_runtime import onnxruntime

MIN_HALVED_SIZE = 1024


def serialise_program(program: torch.onnx.ONNXProgram, is_int8: bool = False) -> bytes:
    linear_layers = [  # Those on tokens, so that the head and the detector stay in float32.
        str(node.name)
        for node in program.model.graph
        if node.op_type == "MatMul"
        and len(getattr(node.inputs[0], "shape", None) or ()) > 2
        and getattr(node.inputs[1], "const_value", None) is not None
    ]
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, which contain local paths.
    proto = program.model_proto
    if is_int8:
        proto = _quantise_nodes(proto, linear_layers)
    _halve_weights(proto.graph)
    del proto.graph.output[len(OUTPUT_NAMES) :]  # `OnnxBackend` adds the features again.
    return proto.SerializeToString()


def _quantise_nodes(proto: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    """Weights get 7 bits, as in `Int8Linear`, and inputs get 8 bits at run time."""
    if not names:
        raise InputError("--precision int8 quantises linear layers, and this backbone has none.")
    quantization = import_module(f"{onnxruntime.__name__}.quantization")
    del proto.graph.value_info[:]  # The quantiser transposes some weights, and infers shapes again.
    quantization.quant_utils.add_pre_process_metadata(
        proto
    )  # The exporter has optimised the graph.
    with TemporaryDirectory() as directory:
        file = Path(directory, "model.onnx")
        quantization.quantize_dynamic(
            proto, file, per_channel=True, reduce_range=True, nodes_to_quantize=names
        )
        return onnx.load(file)


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store in float16 the weights that lose nothing by it. A runtime casts them once, on load."""
    for tensor in graph.initializer:
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if (
            values.dtype == np.float32
            and values.size >= MIN_HALVED_SIZE
            and is_exact_in_half(torch.tensor(values))
        ):
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
