"""`reshift label`: a local page for labelling, adapting again and auditing. It imports no torch."""
