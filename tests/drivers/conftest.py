import pytest
from drivers.machine import Machine


@pytest.fixture
def bare_machine(socket_path):
    """For what holds in a build without GPU code too."""
    machine = Machine(socket_path)
    with machine.cleanups:
        yield machine


@pytest.fixture
def machine(bare_machine, simgpu):
    return bare_machine
