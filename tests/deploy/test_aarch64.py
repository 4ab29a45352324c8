"""A cross build for AArch64, with its tests run under qemu-user."""

import shutil

import pytest
from abi import pins
from deploy.tools import CACHE, LONG, need, output_of
from support.programs import ROOT

TRIPLET = "aarch64-linux-gnu"
FOLDER = CACHE / "aarch64"
SOURCES = [
    source
    for suite in ("client", "runtime", "ops")
    for source in sorted((ROOT / "tests" / suite).glob("*_test.c"))
    if "_gpu_" not in source.name
]
LIBRARIES = """libuv1 libuv1-dev libprotobuf-c1 libprotobuf-c-dev ^libpng16-16 libpng-dev zlib1g
    zlib1g-dev libcmocka0 libcmocka-dev"""
ELF_HEADER = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
ELF_MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"


def unpack(name, packages, *settings):
    """Debian's packages in a folder that is kept; the machine's apt never hears of them."""
    root, work = FOLDER / name, FOLDER / f"{name}.apt"
    if not root.exists():
        (work / "lists/partial").mkdir(parents=True, exist_ok=True)
        (work / "status").touch()
        private = [f"Dir::State={work}", f"Dir::State::status={work}/status", f"Dir::Cache={work}"]
        apt = ["apt-get", *(f"-o{setting}" for setting in [*private, *settings])]
        output_of(*apt, "update")
        output_of(*apt, "download", *packages.split(), cwd=work)
        for deb in work.glob("*.deb"):
            output_of("dpkg-deb", "--extract", deb, work / "root")
        # Links to absolute paths must stay inside.
        for link in (work / "root").rglob("*.so"):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(root / target.relative_to("/"))
        (work / "root").rename(root)
        shutil.rmtree(work)
    return root


@pytest.fixture(scope="module")
def libraries():
    return unpack("libraries", LIBRARIES, "APT::Architecture=arm64", "APT::Architectures=arm64")


@pytest.fixture(scope="module")
def emulating(debian_root):
    """The start of a command under which AArch64 programs run, as an ordinary user.

    Tests start the daemon, and it starts workers, so the kernel has to know about qemu. In a user
    namespace it keeps that to these processes (from Linux 6.7).
    """
    # Debian 12's qemu crashes when the child of a threaded process starts a thread.
    root = unpack("qemu", "qemu-user", f"Dir::Etc={debian_root}/etc/apt")
    rule = f":aarch64:M::{ELF_HEADER}:{ELF_MASK}:{root}/usr/bin/qemu-aarch64:"
    register = """mount -t binfmt_misc none /proc/sys/fs/binfmt_misc &&
        printf %s "$0" >/proc/sys/fs/binfmt_misc/register &&
        exec unshare --map-user=1000 --map-group=1000 "$@" """
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", register, rule]


@pytest.fixture(scope="module")
def compiler():
    need(f"{TRIPLET}-gcc:crossbuild-essential-arm64")
    return f"{TRIPLET}-gcc"


@pytest.fixture(scope="module")
def build(libraries, compiler):
    folders = f"{libraries}/usr/lib/{TRIPLET}:{libraries}/lib/{TRIPLET}"
    linking = f"-Wl,-rpath,{folders},-rpath-link,{folders},--disable-new-dtags"
    output_of(
        *("cmake", "-GNinja", "-S", ROOT, "-B", FOLDER / "cmake"),
        *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
        *(f"-DCMAKE_C_COMPILER={compiler}", f"-DCMAKE_LIBRARY_PATH={folders.replace(':', ';')}"),
        *(f"-DCMAKE_{kind}_LINKER_FLAGS={linking}" for kind in ("EXE", "MODULE", "SHARED")),
        *("-DGPUD_CUDA=OFF", "-DGPUD_PYTHON=OFF", "-DGPUD_WERROR=ON"),
        PKG_CONFIG_SYSROOT_DIR=libraries,
        PKG_CONFIG_LIBDIR=libraries / "usr/lib" / TRIPLET / "pkgconfig",
    )
    return FOLDER / "cmake"


# Not through ctest, whose time limits are for real processors.
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_tests_pass(build, emulating, source):
    output_of("cmake", "--build", build, "--target", source.stem, timeout=LONG)
    program = build / "tests" / source.stem
    output = output_of(*emulating, program, QEMU_LD_PREFIX=f"/usr/{TRIPLET}", timeout=LONG)
    assert "[       OK ]" in output


def test_the_layouts_are_the_pinned_ones(compiler):
    assert sorted(set(pins.declarations(compiler=compiler)) - pins.pinned()) == []
