"""The Paddle profiles. Paddle's global stream and an operator's own seed initialize MT19937-64 differently."""

from __future__ import annotations

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen.values.positions import bad_state
from tensorgen.values.recipes import Linspace, Randperm, Uniform
from tensorgen_server.bits.twisters import Twister
from tensorgen_server.cursors.sequential import sequential_cursor
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import check_in_range
from tensorgen_server.operations.uniform import DIAG
from tensorgen_server.operations.uniform.plan import overlay_of
from tensorgen_server.profiles.common.casts import cast, span_of, working_dtype
from tensorgen_server.profiles.common.fisher_yates import Rule, fisher_yates_cursor
from tensorgen_server.profiles.common.twister import TwisterSource
from tensorgen_server.profiles.common.two_sided import two_sided_cursor
from tensorgen_server.profiles.common.uniform import converter
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.paddle import kernels
from tensorgen_server.profiles.torch.cpu import shuffle_rule

_WIDE = DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64


def _attribute(field: str, value: float, dtype: DType) -> float:
    """Rounds a value to float32, the type of an operator's attributes whatever its dtype."""
    check_in_range(field, value, dtype)
    return cast(field, value, DType.FLOAT32)


def _uniform_from(twister: Twister, recipe: Uniform, job: Job) -> Cursor:
    dtype, overlay = recipe.dtype, None
    low, high = _attribute("low", recipe.low, dtype), _attribute("high", recipe.high, dtype)
    bounds = low, span_of("high", low, high, working_dtype(dtype)), low, high
    if recipe.diag is not None:
        value = np.float32(_attribute("diag.value", recipe.diag.value, dtype)).astype(dtype.dtype)
        overlay = overlay_of(recipe.diag, recipe.size, dtype, int.from_bytes(value.tobytes(), "little"))
    return sequential_cursor(job, TwisterSource(twister, 1, converter(kernels.uniform, bounds, dtype)), overlay)


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    return _uniform_from(Twister.mt64_sequence(recipe.seed_bits, job.state), recipe, job)


def _operator_uniform(recipe: Uniform, job: Job) -> Cursor:
    return _uniform_from(Twister.mt64_direct(recipe.seed_bits), recipe, job)


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    rule = Rule(range(1, recipe.n), kernels.partners, lambda swaps: (swaps + 1) // 2)
    return fisher_yates_cursor(
        job, recipe.n, rule, lambda: Twister.mt64_sequence(recipe.seed_bits, job.state), Twister.state
    )


def _accuracy_randperm(recipe: Randperm, job: Job) -> Cursor:
    """Returns the cursor. The state is the next call's seed, which is the first word that this call leaves unused."""
    if job.state and len(job.state) != 4:
        raise bad_state(job.state)
    seed, rule = int.from_bytes(job.state, "little") if job.state else recipe.seed_bits, shuffle_rule(recipe.n)
    return fisher_yates_cursor(job, recipe.n, rule, lambda: Twister.mt32(seed), lambda used: used.draw(1).tobytes())


def _linspace(recipe: Linspace, job: Job) -> Cursor:
    return two_sided_cursor(recipe, job, recipe.dtype if recipe.dtype.is_float else DType.FLOAT64, fused=False)


def _cuda_linspace(recipe: Linspace, job: Job) -> Cursor:
    return two_sided_cursor(recipe, job, DType.FLOAT64, fused=True, subtract_in_dtype=True)


_UNIFORM_QUIRKS = (
    "Bounds are rounded to float32, even for float64. A value can equal `high`, and reversed bounds are accepted."
)

PADDLE = Framework(
    version="paddlepaddle 3.3.1",
    operations={
        "linspace": Operation(_linspace, _WIDE),
        "uniform": Operation(_uniform, FLOATS, (DIAG,)),
        "randperm": Operation(_randperm, _WIDE),
    },
    quirks=f"Only the low 32 bits of the seed are used. {_UNIFORM_QUIRKS} Linspace casts its endpoints to the dtype "
    "first.",
)

PADDLE_OP = Framework(
    version="paddlepaddle 3.3.1",
    operations={"uniform": Operation(_operator_uniform, FLOATS, (DIAG,))},
    quirks="Seed 0 is rejected. To reproduce a negative seed `s` on the XPU, pass `s + 2**32`. Generators are not "
    f"supported. {_UNIFORM_QUIRKS}",
)

PADDLE_ACCURACY = Framework(
    version="Paddle's source after 3.3.1",
    operations={"randperm": Operation(_accuracy_randperm, _WIDE)},
    quirks="Each call reseeds the generator, so only the first call matches torch.",
)

PADDLE_CUDA = Framework(
    version="Paddle's GPU kernel from before its change of 2025",
    operations={"linspace": Operation(_cuda_linspace, _WIDE)},
    quirks="The endpoints are cast to the dtype, and subtracted in it. Generators are not supported.",
)
