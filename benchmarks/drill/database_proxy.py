"""A TCP proxy that injects faults between the server and PostgreSQL."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from yarl import URL

_COMMIT_MESSAGE = b"Q\0\0\0\x0bcommit\0"
_IDLE_MESSAGE = b"Z\0\0\0\x05I"


@dataclass
class _ProxiedConnection:
    client: socket.socket
    server: socket.socket
    is_silent: bool = False
    has_marker: bool = False


@dataclass
class _Trigger:
    marker: bytes
    deliver_commit: bool
    fired: threading.Event = field(default_factory=threading.Event)


class DatabaseProxy:
    """A TCP proxy on loopback to the database at `url`. A silent connection is never closed."""

    def __init__(self, url):
        self._database_port = URL(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = str(URL(url).with_port(self._listener.getsockname()[1]))
        self._connections = []
        self._trigger = None
        self.should_drop_acknowledgement = lambda: False
        """Called for each commit. If it returns true, the connection closes with no response."""
        self.dropped_count = 0
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def silence_at_commit(self, marker, *, deliver_commit):
        """Silence all open connections at the commit of a transaction that has sent `marker`.

        With `deliver_commit`, only the acknowledgement is lost. Otherwise the transaction stays
        open, with its locks. Returns an event that is set at that commit.
        """
        self._trigger = trigger = _Trigger(marker, deliver_commit)
        return trigger.fired

    def close(self):
        pairs = [(connection.client, connection.server) for connection in self._connections]
        for open_socket in (self._listener, *(end for pair in pairs for end in pair)):
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._database_port))
                self._connections.append(connection := _ProxiedConnection(client, server))
                for source, target in ((client, server), (server, client)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    arguments = connection, source, target
                    threading.Thread(target=self._forward_data, args=arguments, daemon=True).start()

    def _forward_data(self, connection, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if source is connection.client and not connection.is_silent:
                    self._check_trigger(connection, data)
                elif _is_commit_acknowledgement(data) and self.should_drop_acknowledgement():
                    self.dropped_count += 1
                    break
                if not connection.is_silent:
                    target.sendall(data)
        if not connection.is_silent:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    def _check_trigger(self, connection, data):
        trigger = self._trigger
        if data != _COMMIT_MESSAGE:
            is_same_transaction = connection.has_marker and b"begin;" not in data
            connection.has_marker = trigger and (is_same_transaction or trigger.marker in data)
        elif trigger and connection.has_marker:
            self._trigger = None
            for open_connection in self._connections:
                open_connection.is_silent = True
            if trigger.deliver_commit:
                connection.server.sendall(data)
            trigger.fired.set()


def _is_commit_acknowledgement(data):
    """Return whether `data` acknowledges a `commit`, or a function call in autocommit mode."""
    return data.endswith(_IDLE_MESSAGE) and (b"COMMIT\0" in data or b"SELECT " in data)
