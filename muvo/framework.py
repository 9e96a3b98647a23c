"""The Lightning distribution that the program imported first, or else `pytorch_lightning`.

`lightning` and `pytorch_lightning` have the same code, but reject each other's classes. Each
independent package has this module, and all make the same choice.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["pl"]

NAMES = ("pytorch_lightning", "lightning.pytorch")

if TYPE_CHECKING:
    import pytorch_lightning as pl
else:
    pl = import_module(next((name for name in list(sys.modules) if name in NAMES), NAMES[0]))
