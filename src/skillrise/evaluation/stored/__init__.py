"""Reads the trials that a run has stored, for `show`, the report and Python."""
