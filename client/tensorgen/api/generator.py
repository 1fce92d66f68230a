"""Generators: sequences of calls. The position travels with each request, so the server keeps nothing."""

from __future__ import annotations

import abc
import asyncio
import base64
import dataclasses
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar

from tensorgen.api.live import Live, kind_of, start_of, torch_build
from tensorgen.api.operations import RandomOperations, request_of
from tensorgen.api.pickling import HoldsClient
from tensorgen.api.saved_state import check_agrees, check_state, read_decimal
from tensorgen.arrays.interop import dtype_for
from tensorgen.arrays.shards import check_seeded
from tensorgen.values.arguments import Array, as_uint64
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.live_frameworks import check_torch
from tensorgen.values.locks import Lock
from tensorgen.values.positions import checksum
from tensorgen.values.profiles import Gpu, as_gpu, as_profile, check_has_sequence
from tensorgen.values.recipes import Recipe
from tensorgen.values.requests import STATE_VERSION, Request
from tensorgen.values.seeds import SeedLike, as_seed
from tensorgen.values.versions import Version

_ResultT = TypeVar("_ResultT")
_KIND = "tensorgen.Generator"


def _checksum_of(seed: int, position: bytes) -> int:
    return checksum(seed.to_bytes(8, "little") + position)


@runs_eagerly()
class _Sequence(HoldsClient, RandomOperations[_ResultT]):
    """The first call equals a lone call with the same seed. A call that fails leaves the position as it was.

    The sequence moves past all of a tensor, whatever is selected. Each mixture starts its sources from the beginning.
    """

    _is_seeded = True
    _torch_build: tuple[Version, str] | None = None  # of the live generator that this one continues

    def __init__(self, seed: SeedLike | None, profile: str, gpu: Gpu | str | None, like: Any = None) -> None:
        self.profile, self._position = as_profile(profile), b""
        if like is not None:
            if seed is not None:
                raise InvalidArgument.about("seed", seed, "None beside like=, which says where the sequence stands")
            kind = kind_of("like", like)
            self.profile = kind.profiles[0] if self.profile.is_native else self.profile
            self._check_continues(kind, like)
            seed, self._position = kind.read(like)
            self._torch_build = torch_build(kind)
        check_has_sequence(self.profile)
        self.gpu = as_gpu(gpu, self.profile)
        self._is_seeded = seed is not None
        checked = as_seed(seed, self.profile)
        self.seed = checked if isinstance(checked, int) else 0
        if not isinstance(checked, int):
            self._position = start_of(self.profile, checked)

    def copy_to(self, live: Any) -> None:
        """Sets a torch.Generator, np.random.Generator, RandomState or random.Random to go on from here."""
        kind = kind_of("live", live)
        self._check_continues(kind, live)
        kind.write(live, self.seed, self._position)

    def _check_continues(self, kind: Live, live: object) -> None:
        if self.profile not in kind.profiles:
            expected = f"{' or '.join(kind.profiles)}, for this {type(live).__name__}"
            raise InvalidArgument.about("profile", str(self.profile), expected)

    def state_dict(self) -> dict[str, Any]:
        """The seed and position, with a checksum of both, ready for `json.dumps`."""
        position = self._position
        return {
            "kind": _KIND,
            "version": STATE_VERSION,
            "profile": self.profile.value,
            "gpu": dataclasses.asdict(self.gpu) if self.gpu else None,
            "seed": str(self.seed),
            "position": base64.b64encode(position).decode(),
            "checksum": _checksum_of(self.seed, position),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes the seed and position of a generator of the same profile."""
        state = check_state(state, _KIND, STATE_VERSION, ("profile", "gpu", "seed", "position"))
        own = self.state_dict()
        check_agrees(state, {key: own[key] for key in ("profile", "gpu")}, "generator")
        try:
            position = base64.b64decode(state["position"], validate=True)
        except (TypeError, ValueError):
            raise InvalidArgument.about("state.position", state["position"], "base64") from None
        seed = as_uint64("state.seed", read_decimal(state, "seed"))
        as_seed(seed, self.profile)
        if state.get("checksum", due := _checksum_of(seed, position)) != due:
            problem = f"{due}: the generator.position or seed has been damaged or edited since it was saved"
            raise InvalidArgument.about("state.checksum", state["checksum"], problem)
        self.seed, self._position, self._is_seeded = seed, position, True

    def _call(
        self,
        make: Callable[..., Recipe],
        *,
        dtype: object = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> _ResultT:
        if out is not None:
            check_seeded(self.seed if self._is_seeded else None, out)
            dtype = dtype_for(out, dtype)
        recipe = make(seed=self.seed, profile=self.profile, gpu=self.gpu, dtype=dtype)
        if self._torch_build is not None:
            check_torch(recipe, *self._torch_build)
        return self._draw(request_of(recipe, device, select), out)

    @abc.abstractmethod
    def _draw(self, request: Request, out: Any) -> _ResultT:
        """Makes the call at the present position, and moves on."""


class Generator(_Sequence[Array]):
    """A sequence of calls, from `client.generator`. Threads that share one take turns."""

    def __init__(
        self,
        fetch: Callable[[Request, Any], tuple[Array, bytes | None]],
        seed: SeedLike | None,
        profile: str,
        gpu: Gpu | str | None,
        like: Any = None,
    ) -> None:
        super().__init__(seed, profile, gpu, like)
        self._fetch = fetch
        self._turn = Lock()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_turn": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_turn": Lock()})

    def _draw(self, request: Request, out: Any) -> Array:
        with self._turn.current:
            array, position = self._fetch(request.at(self._position), out)
            self._position = position or b""
        return array


class AsyncGenerator(_Sequence[Coroutine[Any, Any, Array]]):
    """A sequence of calls, from `AsyncClient.generator`. Tasks that share one take turns."""

    _loop: asyncio.AbstractEventLoop | None = None

    def __init__(
        self,
        fetch: Callable[[Request, Any], Awaitable[tuple[Array, bytes | None]]],
        seed: SeedLike | None,
        profile: str,
        gpu: Gpu | str | None,
        like: Any = None,
    ) -> None:
        super().__init__(seed, profile, gpu, like)
        self._fetch = fetch
        self._turn = asyncio.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_loop": None, "_turn": asyncio.Lock()}

    async def _draw(self, request: Request, out: Any) -> Array:
        if (loop := asyncio.get_running_loop()) is not self._loop and not self._turn.locked():
            self._loop, self._turn = loop, asyncio.Lock()  # a lock serves only the loop that first waited for it
        async with self._turn:
            array, position = await self._fetch(request.at(self._position), out)
            self._position = position or b""
        return array
