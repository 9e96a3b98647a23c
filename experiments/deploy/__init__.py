"""Prediction and ONNX export from a finished run. Nothing here imports Lightning."""
