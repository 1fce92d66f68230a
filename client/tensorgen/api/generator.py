"""Generators, whose calls continue one sequence. Each request carries the position, so the server keeps no state."""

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
    """Holds the seed and the position, for both `Generator` and `AsyncGenerator`."""

    _is_seeded = True
    _torch_build: tuple[Version, str] | None = None  # set if `like` was a torch generator

    def __init__(self, seed: SeedLike | None, profile: str, gpu: Gpu | str | None, like: Any = None) -> None:
        self.profile = as_profile(profile)
        self._position = b""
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
        """Sets a framework's generator to this generator's position, so that the framework continues the sequence.

        Args:
            live: A `torch.Generator`, `np.random.Generator`, `np.random.RandomState` or `random.Random`.

        Raises:
            InvalidArgument: `live` is none of those types, or does not match this generator's profile.
            Unsupported: `live` uses an algorithm that no profile has.

        Example:
            >>> live = np.random.default_rng(42)
            >>> rng = client.generator(like=live)
            >>> rng.uniform(2)
            array([0.77395605, 0.43887844])
            >>> rng.copy_to(live)
            >>> live.uniform(size=1)
            array([0.85859792])
            >>> np.random.default_rng(42).uniform(size=3)
            array([0.77395605, 0.43887844, 0.85859792])
        """
        kind = kind_of("live", live)
        self._check_continues(kind, live)
        kind.write(live, self.seed, self._position)

    def _check_continues(self, kind: Live, live: object) -> None:
        if self.profile not in kind.profiles:
            expected = f"{' or '.join(kind.profiles)}, for this {type(live).__name__}"
            raise InvalidArgument.about("profile", str(self.profile), expected)

    def state_dict(self) -> dict[str, Any]:
        """Saves the generator's seed and position.

        Returns:
            A dictionary that `json.dumps` accepts. It has a checksum, and every later release can load it.

        Example:
            >>> state = client.generator(42).state_dict()
            >>> state["seed"], state["profile"]
            ('42', 'native')
        """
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
        """Restores the seed and position that `state_dict` saved.

        Args:
            state: The state of a generator with the same `profile` and `gpu`.

        Raises:
            InvalidArgument: The state is damaged, or comes from another kind of generator.

        Example:
            >>> rng = client.generator(42)
            >>> state = rng.state_dict()
            >>> rng.randperm(5)
            array([0, 4, 3, 1, 2])
            >>> rng.load_state_dict(state)
            >>> rng.randperm(5)
            array([0, 4, 3, 1, 2])
        """
        state = check_state(state, _KIND, STATE_VERSION, ("profile", "gpu", "seed", "position"))
        own = self.state_dict()
        check_agrees(state, {key: own[key] for key in ("profile", "gpu")}, "generator")
        try:
            position = base64.b64decode(state["position"], validate=True)
        except (TypeError, ValueError):
            raise InvalidArgument.about("state.position", state["position"], "base64") from None
        seed = as_uint64("state.seed", read_decimal(state, "seed"))
        as_seed(seed, self.profile)
        expected = _checksum_of(seed, position)
        if state.get("checksum", expected) != expected:
            problem = f"{expected}: the generator.position or seed has been damaged or edited since it was saved"
            raise InvalidArgument.about("state.checksum", state["checksum"], problem)
        self.seed = seed
        self._position = position
        self._is_seeded = True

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
        """Makes the call at the current position, and then advances the position."""


class Generator(_Sequence[Array]):
    """Makes calls that continue one random sequence. Create one with `client.generator`.

    A generator has a client's random methods, such as `uniform` and `randperm`. They take no `seed`, `stream`,
    `profile` or `gpu`, and the first call gives what the client's method gives for the same seed.

    A call advances the position past the complete tensor, even if it selects only a part. A call that fails leaves the
    position unchanged. Each `mixture` call starts its sources from the beginning. Threads may share a generator, and
    their calls then run one at a time.

    Example:
        >>> rng = client.generator(7)
        >>> rng.randperm(8)
        array([5, 2, 6, 3, 1, 0, 7, 4])
        >>> rng.randperm(8)
        array([5, 4, 6, 7, 1, 0, 3, 2])
    """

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
    """Makes the calls of a `Generator` with asyncio. Create one with `AsyncClient.generator`.

    Await the random methods. `state_dict`, `load_state_dict` and `copy_to` are not awaited. Tasks may share a
    generator, and their calls then run one at a time.

    Example:
        >>> import asyncio
        >>> async def main():
        ...     async with tensorgen.AsyncClient("localhost:50051") as client:
        ...         rng = client.generator(7)
        ...         return [await rng.randperm(4) for _ in range(2)]
        >>> asyncio.run(main())
        [array([0, 2, 1, 3]), array([0, 1, 3, 2])]
    """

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
            self._loop, self._turn = loop, asyncio.Lock()  # an asyncio lock is bound to one event loop
        async with self._turn:
            array, position = await self._fetch(request.at(self._position), out)
            self._position = position or b""
        return array
