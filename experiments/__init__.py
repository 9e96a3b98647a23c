"""The application, which joins the methods, the data and the models."""

import sys

# -P stops a package in the working directory from shadowing one of ours.
PYTHON_COMMAND = (sys.executable, "-P", "-m")
RESHIFT_COMMAND = (*PYTHON_COMMAND, "reshift")
