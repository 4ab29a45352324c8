import pytest
from install.tools import output_of
from support.programs import BUILD


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """The build, installed in one place and then moved to another."""
    if "GPUD_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized build is never installed")
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--prefix", "/opt/gpud", DESTDIR=folder)
    return (folder / "opt/gpud").rename(folder / "moved")
