"""A compiled decoder layer, for the passes of a few tokens that sampling on a CPU is made of."""
