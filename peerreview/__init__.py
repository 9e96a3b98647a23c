"""Peer-review pseudo-labelling (Arweiler et al., 2023), for any number of classes."""

import lazy_loader  # So that `peerreview.config` loads no torch.

_EXPORTS = {"callback": ["SelfTrainingCallback"], "module": ["SupervisedModule"]}
_EXPORTS["config"] = ["ReviewConfig", "TrainingConfig"]
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
