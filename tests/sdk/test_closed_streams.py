"""A stream that was closed early never looks complete."""

import asyncio

import pytest

from tensorgen import AsyncClient, TensorgenError, Uniform


@pytest.mark.parametrize(("size", "read"), [(3, 0), (10**7, 0), (10**7, 1)])
def test_reading_the_rest_raises(either, size, read):
    with either.stream(Uniform(size)) as stream:
        elements = sum(next(stream).size for _ in range(read))
    for _ in range(2):
        with pytest.raises(TensorgenError, match=rf"by close\(\).*after {elements:,} elements"):
            list(stream)


@pytest.mark.parametrize("size", [0, 3])
def test_one_with_nothing_left_just_ends(either, size):
    with either.stream(Uniform(size)) as stream:
        if size:
            next(stream)
    assert list(stream) == []


def test_so_it_is_with_asyncio(server):
    async def main():
        async with AsyncClient(server.address) as client:
            async with client.stream(Uniform(3)) as unread, client.stream(Uniform(3)) as read:
                await anext(read)
            unopened = client.stream(Uniform(3))
            await unopened.close()
            assert [chunk async for chunk in read] == []
            for stream in unread, unopened:
                with pytest.raises(TensorgenError, match=r"by close\(\)"):
                    await anext(stream)

    asyncio.run(main())
