"""A TCP relay on loopback, which stands for a network that is slow or that drops packets."""

import socket
import socketserver
import threading
import time
from contextlib import suppress

_STEP = 2**16


class Relay(socketserver.ThreadingTCPServer):
    """Leads to a port on loopback. All its connections share `bytes_per_second`.

    `screen` sees each piece that a client sends. It returns None to pass it on, or else what to
    answer in its place, after which that connection is silent.
    """

    daemon_threads, request_queue_size = True, 64

    def __init__(self, target_port, bytes_per_second=float("inf"), screen=lambda piece: None):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target = self.server_address[1], ("127.0.0.1", target_port)
        self.bytes_per_second, self.screen = bytes_per_second, screen
        self._link, self._open, self._silent = threading.Lock(), set(), set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def go_silent(self):
        """The connections that are open stay so, and carry nothing more. New ones work."""
        self._silent |= self._open

    def finish_request(self, client, _address):
        self._open.add(client)
        with socket.create_connection(self._target) as server:
            threading.Thread(target=self._carry, args=[server, client, client], daemon=True).start()
            self._carry(client, server, client)

    def _carry(self, source, sink, client):
        with suppress(OSError):
            while piece := source.recv(_STEP):
                if source is client and (answer := self.screen(piece)) is not None:
                    self._silent.add(client)
                    client.sendall(answer)
                if client not in self._silent:
                    with self._link:
                        time.sleep(len(piece) / self.bytes_per_second)
                    sink.sendall(piece)
        if source is client or client not in self._silent:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
