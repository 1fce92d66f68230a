"""Finding gRPC's sockets, and reading how far their bytes have come."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tensorgen_server.service import sockets
from tests.support.processes import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_a_connection_is_found_by_the_name_that_grpc_gives_its_peer(host):
    if host == "[::1]" and not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6")
    methods = {"Peer": grpc.unary_unary_rpc_method_handler(lambda _, context: context.peer().encode())}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Test", methods)])
    port = server.add_insecure_port(f"{host}:0")
    server.start()
    with grpc.insecure_channel(f"{host}:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        name = channel.unary_unary("/Test/Peer")(b"").decode()
        assert list(sockets.connections(port)) == [sockets.peer_of(name)]
    server.stop(0).wait()


def test_progress_follows_the_bytes_until_they_are_read():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as reader:
        with listener.accept()[0] as writer:
            descriptor = writer.fileno()
            writer.setblocking(False)
            written = writer.send(bytes(2**25))
            stuck = sockets.progress(descriptor)
            assert not stuck.is_safe
            assert stuck.arrived < written <= stuck.end
            reader.recv(written, socket.MSG_WAITALL)
            wait_until(lambda: sockets.progress(descriptor).arrived == written)
            assert sockets.progress(descriptor).is_safe
        assert sockets.progress(descriptor).is_safe
