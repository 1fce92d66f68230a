"""The queue for places, in which a place must never be lost."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorgen import Unavailable
from tensorgen_server.service.places import Places


@pytest.mark.parametrize(("newest_first", "expected"), [(False, [0, 1, 2, -4, -3]), (True, [4, 3, 2, 0, -1])])
def test_the_queue_is_served_from_one_end_and_cut_at_the_other(newest_first, expected):
    async def main():
        places, served, refused = Places(1, newest_first), [], []

        async def visit(number):
            try:
                await places.take()
            except Unavailable:
                refused.append(-number)
            else:
                served.append(number)
                places.give_back()

        await places.take()
        visits = asyncio.gather(*map(visit, range(5)))
        await asyncio.sleep(0)
        places.cut(3)
        places.give_back()
        await visits
        return served + refused

    assert asyncio.run(main()) == expected


@given(events=st.lists(st.sampled_from(["come", "come", "round", "cut", 0, 1, 2, 3]), min_size=20), order=st.booleans())
def test_no_place_is_lost_or_gained_however_calls_are_cancelled(events, order):
    async def main():
        places, visits, inside = Places(2, order), [], []

        async def visit():
            await places.take()
            inside.append(None)
            try:
                assert len(inside) <= 2
                await asyncio.sleep(0)
            finally:
                inside.pop()
                places.give_back()

        for event in events:
            if event == "come":
                visits.append(asyncio.ensure_future(visit()))
            elif event == "round":
                await asyncio.sleep(0)
            elif event == "cut":
                places.cut(1)
            elif event < len(visits):
                visits[-1 - event].cancel()
        endings = await asyncio.wait_for(asyncio.gather(*visits, return_exceptions=True), 60)
        assert {type(ending) for ending in endings} <= {type(None), Unavailable, asyncio.CancelledError}
        assert (places._free, places.queue) == (2, {})

    asyncio.run(main())
