"""Replaces the wrappers of `eager` when it is imported.

Dynamo only traces a function call, but it executes an import. Importing this module therefore replaces the wrappers in
time for the first compilation, which then has a single graph break.
"""

from tensorgen.values.eager import disable_tracing

disable_tracing()
