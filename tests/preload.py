"""What the fork server imports, including what a run would import later."""

import gc
from importlib import import_module

gc.disable()  # Collections would slow the imports, and copy their pages in each fork.
for name in ("tests.processes", "experiments.methods.default", "experiments.methods.fine_tuning"):
    import_module(name)
