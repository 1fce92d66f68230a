"""Evenly spaced values, each the exact value rounded once."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, NativeOperation, Option

NO_ENDPOINT = Option("endpoint=False", {"endpoint": True})

LINSPACE = NativeOperation(
    name="linspace",
    dtypes=FLOAT_NAMES + INTEGER_NAMES,
    options=(NO_ENDPOINT,),
)
