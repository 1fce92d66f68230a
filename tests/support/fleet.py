"""Watching and occupying the replicas of a fleet."""

import contextlib

from tensorgen.v1 import tensor_service_pb2 as pb
from tests.support.processes import metric
from tests.support.raw import raw_stub

ENDLESS = pb.UniformRequest(shape=[10**11])


def served(replica, code="OK"):
    return metric(replica.metrics_address, "calls_total", code=code)


@contextlib.contextmanager
def occupied(*replicas):
    """Each has a stream open from another client."""
    with contextlib.ExitStack() as stack:
        calls = [stack.enter_context(raw_stub(replica.address)).Uniform(ENDLESS) for replica in replicas]
        assert all(next(call).data for call in calls)
        yield
