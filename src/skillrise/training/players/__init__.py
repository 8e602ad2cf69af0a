"""Spreads the groups of a step over processes, when one cannot keep the servers busy."""
