"""Outputs are replaced whole or not at all."""

import io
import os
import resource
import signal
import stat
import tempfile

import numpy as np
import pytest
from support.programs import PATIENCE, wait_until

ARRAY = np.random.default_rng(5).integers(0, 256, (80, 80), np.uint8)  # It fits in a pipe.
ONE = "run", "mirror", "in.npy", "-o"


def pair(first, second):
    return "run", "mirror_pair", "in.npy", "-o", first, "-o", second


@pytest.fixture(autouse=True)
def files(ctl):
    ctl.save("in.npy", ARRAY)
    (ctl.folder / "old.npy").write_text("precious")


def names(ctl):
    return sorted(path.name for path in ctl.folder.iterdir())


def test_two_outputs(ctl):
    ctl.save("other.npy", [1.5])
    ctl.succeed(*pair("old.npy", "new"), "other.npy")
    assert np.array_equal(ctl.load("old.npy"), ARRAY) and ctl.load("new").tolist() == [1.5]
    assert names(ctl) == ["in.npy", "new", "old.npy", "other.npy"]


def test_output_may_be_the_input(ctl):
    ctl.save("x.npy", [-50.0, 50.0])
    ctl.succeed("run", "gelu", "x.npy", "-o", "x.npy")
    assert ctl.load("x.npy").tolist() == [0, 50]


def test_modes(ctl):
    (ctl.folder / "old.npy").chmod(0o664)
    ctl.succeed(*pair("old.npy", "new.npy"), umask=0o027)
    modes = [stat.S_IMODE((ctl.folder / name).stat().st_mode) for name in ("old.npy", "new.npy")]
    assert modes == [0o664, 0o640]


def test_links_are_followed_even_to_new_files(ctl):
    (ctl.folder / "links").mkdir()
    for link, target in [("a", "b"), ("b", "../old.npy"), ("c", ctl.folder / "new.npy")]:
        (ctl.folder / "links" / link).symlink_to(target)
    ctl.succeed(*pair("links/a", "links/c"))
    assert all(path.is_symlink() for path in (ctl.folder / "links").iterdir())
    assert np.array_equal(ctl.load("old.npy"), ARRAY) and np.array_equal(ctl.load("new.npy"), ARRAY)


def test_the_longest_name(ctl):
    ctl.succeed(*ONE, "n" * 251 + ".npy")
    assert np.array_equal(ctl.load("n" * 251 + ".npy"), ARRAY)


def test_a_fifo_is_written_not_replaced(ctl):
    os.mkfifo(ctl.folder / "fifo")
    with open(os.open(ctl.folder / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ctl.succeed(*ONE, "fifo")
        assert np.array_equal(np.load(io.BytesIO(reader.read())), ARRAY)
    assert (ctl.folder / "fifo").is_fifo()


def test_redirected_stdout_is_written_where_it_stands(ctl):
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"before")
        ctl.succeed(*ONE, "/dev/stdout", stdout=file)
        file.seek(0)
        assert file.read(6) == b"before" and np.array_equal(np.load(file), ARRAY)


@pytest.mark.parametrize("second", ["new.npy", "./new.npy", "here/new.npy", "link"])
def test_one_path_twice(ctl, second):
    (ctl.folder / "here").symlink_to(".")
    (ctl.folder / "link").symlink_to("new.npy")
    assert "the same file" in ctl.fail(2, *pair("new.npy", second))


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("nowhere/out.npy", "No such file"),
        ("in.npy/out.npy", "Not a directory"),
        (".", "Is a directory"),
        ("loop", "Too many levels"),
        ("n" * 5000, "File name too long"),
    ],
    ids=lambda text: text[:20],
)
def test_impossible_paths_fail_before_the_run(ctl, path, cause):
    (ctl.folder / "loop").symlink_to("loop")
    message = ctl.fail(1, *pair("old.npy", path))
    assert f"{path}: cannot write it: {cause}" in message and "ran on" not in message


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_is_kept(ctl):
    (ctl.folder / "old.npy").chmod(0o444)
    assert "Permission denied" in ctl.fail(1, *ONE, "old.npy")


def test_unknown_extension(ctl):
    assert "out.jpg: cannot write .jpg files" in ctl.fail(2, *ONE, "out.jpg")


@pytest.mark.parametrize("name", ["in.npy", "new.png"])
def test_running_out_of_space_in_the_second_output_replaces_neither(ctl, name):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    ctl.save("small.npy", [1.0])
    arguments = "run", "mirror_pair", "small.npy", "in.npy", "-o", "old.npy", "-o", name
    assert f"{name}: cannot write it: File too large" in ctl.fail(1, *arguments, preexec_fn=limit)


def test_a_reader_that_leaves(ctl):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert "Broken pipe" in ctl.fail(1, *pair("old.npy", "-"), stdout=pipe)


def start_stalled(ctl, number, disposition):
    """With the first output in its temporary file, it waits for a reader of the second."""
    os.mkfifo(ctl.folder / "fifo")
    process = ctl.start(
        *pair("old.npy", "fifo"), preexec_fn=lambda: signal.signal(number, disposition)
    )
    wait_until(lambda: len(names(ctl)) == 4, "there is a temporary file")
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing(ctl, number):
    process = start_stalled(ctl, number, signal.SIG_DFL)
    process.send_signal(number)
    assert process.wait(PATIENCE) == -number
    assert names(ctl) == ["fifo", "in.npy", "old.npy"]
    assert (ctl.folder / "old.npy").read_text() == "precious"


def test_an_ignored_signal_stays_ignored(ctl):
    process = start_stalled(ctl, signal.SIGHUP, signal.SIG_IGN)
    process.send_signal(signal.SIGHUP)
    with open(os.open(ctl.folder / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb"):
        assert process.wait(PATIENCE) == 0
    assert np.array_equal(ctl.load("old.npy"), ARRAY)
