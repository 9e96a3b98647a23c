"""ONNX Runtime with its telemetry disabled. No other module imports the library directly."""

import os

from experiments.process_state import preserve_environment

__all__ = ["onnxruntime"]

with preserve_environment():
    # Read once, when the library initialises. Otherwise it stores a device ID and starts uploading.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For Windows, or a caller that imported it earlier.
