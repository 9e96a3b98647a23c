"""`reshift audit`: guarantees from a random sample that a person has labelled."""
