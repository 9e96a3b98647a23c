"""Optional dependencies, checked before a command starts any work."""

from collections.abc import Sequence
from importlib.util import find_spec

from datamodules.errors import InputError

# The modules of each extra in pyproject.toml.
EXTRA_MODULES = {
    "dashboard": ("wandb_workspaces",),
    "ivis": ("ivis", "tf_keras"),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "particles": ("cv2", "onnxruntime"),
    "render": ("cv2", "uv"),
}


def require_extra(extra: str, subject: str, modules: Sequence[str] = ()) -> None:
    """`modules` narrows the check to the part of the extra that `subject` needs."""
    if missing := [name for name in modules or EXTRA_MODULES[extra] if not find_spec(name)]:
        raise InputError(
            f"{subject} needs the extra '{extra}', for {', '.join(missing)}. In reshift's "
            f"directory, run `pip install '.[{extra}]'`."
        )


def require_training_libraries(subject: str) -> None:
    if not find_spec("torch"):
        raise InputError(
            f"{subject} needs the full reshift. This is reshift-predictor, which has no torch, "
            "and predicts from the ONNX file that `reshift export` writes."
        )
