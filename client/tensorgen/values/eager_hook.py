"""Importing this module replaces the wrappers of `eager`.

Dynamo traces a function call, but it really runs an import. The replacement thus happens in time for the first
compilation, which then has one graph break.
"""

from tensorgen.values.eager import disable_tracing

disable_tracing()
