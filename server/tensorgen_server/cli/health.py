"""`tensorgen health`."""

from __future__ import annotations

import os
import re
from argparse import Namespace

import grpc
from grpc_health.v1 import health_pb2

from tensorgen.remote.links import HEALTH_CHECK
from tensorgen.remote.replicas import Replicas
from tensorgen.values.errors import Unavailable
from tensorgen_server.cli.connect import connection_of
from tensorgen_server.settings import Settings, variable_of

_TIMEOUT = 5


def run(options: Namespace) -> int:
    """Asks the standard health service, once for each server named."""
    listen = os.environ.get(variable_of("listen")) or Settings.listen
    addresses = (options.address or options.server or listen).split(",")
    targets = [re.sub(r"^(0\.0\.0\.0|\[::\]|):(?=\d)", "localhost:", address.strip()) for address in addresses]
    replicas = Replicas(targets, asynchronous=False, **connection_of(options))
    request = health_pb2.HealthCheckRequest(service=options.service).SerializeToString()
    for target in targets:
        try:
            answer = replicas.link(target).methods[HEALTH_CHECK](request, timeout=options.timeout or _TIMEOUT)
        except grpc.RpcError as failure:
            raise Unavailable(f"{target} did not answer ({failure.code().name}): {failure.details()}") from None
        response = health_pb2.HealthCheckResponse.FromString(answer)
        if response.status != response.SERVING:
            raise Unavailable(f"{target} is {response.ServingStatus.Name(response.status)}")
    print("SERVING")
    return 0
