"""A TCP relay in front of a test server, which cuts one connection at a chosen moment."""

import socket
import threading
from contextlib import contextmanager, suppress

from tests.servers.servers import HOST


class Cut:
    """Cuts the connection on which the client has sent `cues`, in this order.

    With `delivered`, the server gets the last cue and its answer is lost; else it gets nothing.
    """

    def __init__(self, *cues, delivered=False):
        self.cues, self.delivered, self.happened = list(cues), delivered, False

    def is_due(self, data):
        while self.cues and self.cues[0] in data:
            data = data.partition(self.cues.pop(0))[2]
        return not self.cues and not self.happened


@contextmanager
def relay(port, cut):
    """Yield a port that leads to `port`."""

    def pump(source, sink, is_silenced, is_client):
        with suppress(OSError):
            while data := source.recv(65536):
                if is_client and cut.is_due(data):
                    cut.happened = True
                    is_silenced.set()
                    if not cut.delivered:
                        break
                elif is_silenced.is_set() and not is_client:
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def serve():
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                server, is_silenced = socket.create_connection((HOST, port)), threading.Event()
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    arguments = (*ends, is_silenced, ends[0] is client)
                    threading.Thread(target=pump, args=arguments, daemon=True).start()

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
