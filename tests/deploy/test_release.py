"""What the release build covers, and what it needs of a machine."""

import re
import shutil
import struct

from deploy.tools import LONG, hiding, output_of
from support.programs import ROOT

ARCHITECTURES = [70, 75, 80, 86, 90, 100, 120]
PTX, CUBIN = 1, 2
FATBIN_HEADER = struct.pack("<IHH", 0xBA55ED50, 1, 16)


def fatbin_entries(program, start):
    """The kind and architecture of each entry of a fatbin that is embedded in a program."""
    at = start + 16
    end = at + struct.unpack_from("<Q", program, start + 8)[0]
    while at < end:
        kind, header, payload, compressed, architecture = struct.unpack_from(
            "<H2xIQI8xI", program, at
        )
        assert not compressed, "drivers before 550 cannot read every compression"
        yield kind, architecture
        at += header + payload


def test_it_says_what_it_covers_and_holds_that(release_tree):
    version = output_of(release_tree / "bin/gpud", "--version")
    assert re.findall(r"sm_(\d+)", version) == list(map(str, ARCHITECTURES))
    assert "compute_70" in version and "drivers from 525" in version

    program = (release_tree / "bin/gpud").read_bytes()
    starts = [found.start() for found in re.finditer(re.escape(FATBIN_HEADER), program)]
    assert len(starts) == len(list(ROOT.glob("kernels/**/*.cu")))
    for start in starts:
        entries = sorted(fatbin_entries(program, start))
        assert entries == [(PTX, 70), *((CUBIN, x) for x in ARCHITECTURES)]


def test_it_can_be_moved_and_needs_only_glibc_2_28(release_tree, tmp_path):
    tree = shutil.copytree(release_tree, tmp_path / "a tree", symlinks=True)
    binaries = [*tree.glob("bin/*"), *tree.glob("lib/*.so*"), *tree.glob("lib/gpud/*")]
    for binary in binaries:
        versions = re.findall(r"Name: GLIBC_2\.(\d+)", output_of("readelf", "-V", binary))
        assert max(map(int, versions)) <= 28, binary
        assert "/toolchain" not in output_of("readelf", "-d", binary)
        for name, path in re.findall(r"(\S+) => (.*)", output_of(*hiding(ROOT), "ldd", binary)):
            is_glibc = re.match(r"lib(c|m|dl|pthread|rt|util)\.so", name)
            assert is_glibc or path.startswith(str(tree)), (binary, name, path)
    assert "gelu" in output_of(*hiding(ROOT), tree / "bin/gpudctl", "ops")
    licensed = {path.parent.name for path in tree.glob("share/doc/gpud/licenses/*/*")}
    assert len(licensed) == len(list(tree.glob("lib/gpud/*")))


def test_its_kernels_pass_the_operators_tests_on_simgpu(build_release):
    programs = [source.stem for source in (ROOT / "tests/ops").glob("*_test.c")]
    build = build_release(*programs) / "cmake"
    ctest = ["ctest", "--test-dir", build, "--parallel", 2, "--no-tests=error", "--verbose"]
    output = output_of(*ctest, "-R", "^ops/", "-E", "^ops/simd_", timeout=LONG)
    assert f"0 tests failed out of {len(programs)}" in output
    assert not re.findall(r"skipped: .*CUDA.*", output)
