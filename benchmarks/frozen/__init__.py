"""The parts of benchmarks/learn_sets.py."""
