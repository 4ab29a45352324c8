import pytest
from support.wire import Connection


@pytest.fixture
def connect(socket_path):
    """connect() gives a Connection to the test's daemon, closed after the test."""
    connections = []

    def open_connection(**options):
        connections.append(Connection(socket_path, **options))
        return connections[-1]

    yield open_connection
    for connection in connections:
        connection.close()
