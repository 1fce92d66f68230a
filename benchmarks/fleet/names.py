"""A DNS server for one name."""

from __future__ import annotations

import contextlib
import socketserver
import threading
from collections.abc import Callable, Iterator, Sequence

import dns.message
import dns.rdatatype
import dns.rrset


@contextlib.contextmanager
def named(hosts: Callable[[], Sequence[str]], port: int) -> Iterator[str]:
    """A gRPC target whose every look-up gives the hosts of that moment."""

    class Answer(socketserver.DatagramRequestHandler):
        def handle(self) -> None:
            query = dns.message.from_wire(self.rfile.read())
            response, question = dns.message.make_response(query), query.question[0]
            if question.rdtype == dns.rdatatype.A and (listed := hosts()):
                response.answer.append(dns.rrset.from_text_list(question.name, 0, "IN", "A", listed))
            self.wfile.write(response.to_wire())

    with socketserver.UDPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"dns://127.0.0.1:{server.server_address[1]}/replicas.test:{port}"
        finally:
            server.shutdown()
