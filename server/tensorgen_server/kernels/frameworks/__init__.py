"""The generators and formulas of other frameworks, compiled for the CPU."""
