"""`make bench`: reshift's speed against baseline implementations of the same jobs."""
