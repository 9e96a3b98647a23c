"""MuVo: semi-supervised domain adaptation with multi-view consistency (Hong et al.)."""

import lazy_loader  # So that `muvo.config` loads no torch.

_EXPORTS = {"module": ["MuvoModule"], "config": ["MuvoConfig"], "step": ["LossTerm", "StepContext"]}
_EXPORTS |= {"baselines.decota": ["DecotaModule"], "baselines.s3d": ["S3dModule"]}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
