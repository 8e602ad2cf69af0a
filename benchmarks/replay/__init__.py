"""The parts of step.py: recorded workloads, the trainers that replay them, and the arithmetic."""
