import os

import pytest
from support.wire import Connection


@pytest.fixture
def connect(socket_path):
    """connect() gives a Connection to the test's daemon, closed after the test. With a `uid`, the
    daemon takes it for that user's."""
    connections = []

    def open_connection(uid=None, **options):
        if uid is None:
            connections.append(Connection(socket_path, **options))
            return connections[-1]
        if os.geteuid() != 0:
            pytest.skip("only root can act as other users")
        socket_path.parent.chmod(0o755)
        socket_path.chmod(0o666)
        os.seteuid(uid)
        try:
            return open_connection(**options)
        finally:
            os.seteuid(0)

    yield open_connection
    for connection in connections:
        connection.close()
