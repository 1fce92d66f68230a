"""gRPC as a caller in another language sees it: the generated stubs and default options."""

import contextlib

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tensorgen.v1 import tensor_service_pb2_grpc
from tensorgen.wire.frames import field_start

NARROW_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
"""Options with which not even a first, small message leaves the server until it is read."""


@contextlib.contextmanager
def raw_stub(address, options=()):
    """A stub on a connection of its own."""
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1), *options]) as channel:
        yield tensor_service_pb2_grpc.TensorServiceStub(channel)


def health(address, service=""):
    with grpc.insecure_channel(address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service), timeout=60)
    return answer.ServingStatus.Name(answer.status)


def is_draining(address):
    return health(address) == "NOT_SERVING"


def joined(responses):
    return b"".join(response.data for response in responses)


def length_delimited(tag, payload):
    """A protobuf field that holds bytes, a message or packed numbers."""
    return field_start(tag >> 3, len(payload)) + payload
