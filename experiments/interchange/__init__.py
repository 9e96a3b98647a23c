"""`reshift export-labels`: labels in the formats of other tools."""
