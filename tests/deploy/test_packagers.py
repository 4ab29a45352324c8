"""A build as a distribution makes it: offline, with its flags, into DESTDIR."""

from deploy.tools import LONG, output_of
from support.programs import ROOT

OFFLINE = ["unshare", "--net"]


def test_the_client_builds_and_installs_alone(tmp_path):
    build, staged = tmp_path / "build", tmp_path / "staged"
    output_of(
        *(*OFFLINE, "cmake", "-S", ROOT, "-B", build, "-DGPUD_DAEMON=OFF", "-DGPUD_WERROR=ON"),
        *("-DCMAKE_BUILD_TYPE=None", "-DCMAKE_INSTALL_PREFIX=/usr", "-DCMAKE_INSTALL_LIBDIR=lib64"),
        "-DCMAKE_SKIP_RPATH=ON",
        CFLAGS="-O1 -D_FORTIFY_SOURCE=2 -fstack-protector-strong",
        LDFLAGS="-Wl,-z,now",
    )
    output_of(*OFFLINE, "cmake", "--build", build, "--parallel", 2, timeout=LONG)
    output_of(*OFFLINE, "cmake", "--install", build, DESTDIR=staged)

    assert [path.name for path in staged.glob("usr/bin/*")] == ["gpudctl"]
    assert not list(staged.rglob("*.service"))
    for name in ("gpudctl", "libgpud-client.so.0", "_gpud.abi3.so"):
        (binary,) = staged.rglob(name)
        dynamic = output_of("readelf", "-d", binary)
        assert "BIND_NOW" in dynamic and "PATH)" not in dynamic and "libuv" not in dynamic
    libraries = staged / "usr/lib64"
    assert "gelu" in output_of(staged / "usr/bin/gpudctl", "ops", LD_LIBRARY_PATH=libraries)
