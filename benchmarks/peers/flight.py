"""Arrow Flight streaming NumPy's generator, in chunks of tensorgen's size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow
from pyarrow import flight

_CHUNK = 2**19
_SCHEMA = pyarrow.schema([("values", pyarrow.float32())])


def _batches(count: int) -> Iterator[Any]:
    generator = np.random.default_rng(0)
    for done in range(0, count, _CHUNK):
        yield pyarrow.record_batch([generator.random(min(_CHUNK, count - done), np.float32)], schema=_SCHEMA)


class _Server(flight.FlightServerBase):  # type: ignore[misc]
    def do_get(self, _: Any, ticket: Any) -> Any:
        return flight.GeneratorStream(_SCHEMA, _batches(int(ticket.ticket)))


def fetch(client: Any, out: Any) -> Any:
    """Fills a float32 array."""
    done = 0
    for chunk in client.do_get(flight.Ticket(str(out.size))):
        out[done : done + len(chunk.data)] = chunk.data.column(0).to_numpy()
        done += len(chunk.data)
    return out


if __name__ == "__main__":
    server = _Server("grpc://127.0.0.1:0")
    print(server.port, flush=True)
    server.serve()
