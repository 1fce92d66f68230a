"""The standard reflection service."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection, reflection_pb2

from tensorgen.wire.schema import SERVICE
from tensorgen_server.service.calls import Call, unrecorded
from tensorgen_server.service.compression import tiny_request
from tensorgen_server.service.receiving import Requests


def reflection_handler(requests: Requests) -> grpc.GenericRpcHandler:
    """Made by hand, since the generated handler would read a request of any size, and not inflate it."""
    servicer: Any = reflection.aio.ReflectionServicer((SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME))

    async def questions(call: Call) -> AsyncIterator[reflection_pb2.ServerReflectionRequest]:
        while True:
            with requests.stalls.watch(call):
                raw = await requests.receive(call)
            if raw is None:
                return
            yield reflection_pb2.ServerReflectionRequest.FromString(tiny_request(raw))
            call.started = time.perf_counter()

    async def serve(call: Call) -> None:
        async for answer in servicer.ServerReflectionInfo(questions(call), call.context):
            await call.context.write(answer.SerializeToString())

    method: Any = grpc.stream_stream_rpc_method_handler(unrecorded("ServerReflectionInfo", serve))
    return grpc.method_handlers_generic_handler(reflection.SERVICE_NAME, {"ServerReflectionInfo": method})
