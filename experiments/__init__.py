"""The application, which joins the methods, the data and the models."""

import sys

# -P stops a package named `experiments` in the working directory from shadowing this one.
PYTHON_COMMAND = (sys.executable, "-P", "-m")
RESHIFT_COMMAND = (*PYTHON_COMMAND, "experiments")
