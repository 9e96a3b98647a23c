"""Sweeps of runs that make up a table."""
