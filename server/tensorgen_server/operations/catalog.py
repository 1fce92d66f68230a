"""The table of native operations."""

from tensorgen_server.operations.linspace import LINSPACE
from tensorgen_server.operations.normal import NORMAL
from tensorgen_server.operations.randperm import RANDPERM
from tensorgen_server.operations.uniform import UNIFORM

OPERATIONS = {operation.name: operation for operation in (LINSPACE, UNIFORM, RANDPERM, NORMAL)}
