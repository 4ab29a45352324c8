"""Reading and writing .npy files."""

import gzip
import io

import numpy as np
import pytest

DTYPES = ["?", "u1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", "i1", "u2", "u4", "u8"]


def encode(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def with_shape(shape, data=b""):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n", data)


def sample(dtype, shape):
    rng = np.random.default_rng(1)
    values = rng.uniform(0, 200, shape) * (rng.random(shape) < 0.7)
    return np.asarray(values * (1 - 3j) if dtype[0] == "c" else values).astype(dtype)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_both_orders_of_axes_and_bytes(ctl, dtype):
    array = sample(dtype, (3, 1, 4, 5))
    for byte_order in "<>":
        for order in "CF":
            stored = array.astype(array.dtype.newbyteorder(byte_order), order=order)
            assert_same(ctl.read(encode(stored)), array)


@pytest.mark.parametrize("descr", ["<V2", "|V2"])
def test_two_raw_bytes_are_bfloat16(ctl, descr):
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': (2,), }}\n"
    assert ctl.read(with_header(header, b"\x80\x3f\x49\xc0")).tobytes() == b"\x80\x3f\x49\xc0"


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(ctl, version):
    array = sample("f4", (2, 3))
    assert_same(ctl.read(encode(array, version)), array)


@pytest.mark.parametrize("shape", [(), (1,), (7,), (0,), (3, 0, 2), (0, 2**40), (1,) * 31 + (2,)])
def test_shapes(ctl, shape):
    array = sample("f8", shape)
    assert_same(ctl.read(encode(array)), array)
    assert (ctl.folder / "output.npy").read_bytes().index(b"\n") % 64 == 63


@pytest.mark.parametrize(
    "header",
    [
        '{"shape":(2,1),"fortran_order":True,"descr":"=i2"}',
        "{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 1L), }   \n",
    ],
)
def test_headers_of_other_writers(ctl, header):
    assert_same(ctl.read(with_header(header, b"\1\0\2\0")), np.int16([[1], [2]]))


@pytest.mark.parametrize(("source", "target"), [("/dev/stdin", "/dev/stdout"), ("-", "-")])
def test_pipes(ctl, source, target):
    array = sample("f4", (300, 301))
    result = ctl.succeed("run", "mirror", source, "-o", target, feed=encode(array.T))
    assert_same(np.load(io.BytesIO(result.stdout)), array.T)


def test_format_is_told_by_content(ctl):
    (ctl.folder / "array.png").write_bytes(encode(np.float32([1, 2])))
    ctl.succeed("run", "mirror", "array.png", "-o", "out.npy")
    assert_same(ctl.load("out.npy"), np.float32([1, 2]))


@pytest.mark.parametrize("length", [1, 5, 7, 8, 9, 10, 60, 127, 128, 151])
def test_truncated(ctl, length):
    assert "truncated" in ctl.refusal(encode(sample("f4", (2, 3)))[:length])


def test_promised_data_is_not_allocated(ctl):
    message = ctl.refusal(with_shape((2**25, 2**25), bytes(100_000)))
    assert f"it has 100000 of the {2**52} bytes of its data" in message


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(ctl, save):
    file = io.BytesIO()
    save(file, x=np.zeros(3))
    assert ".npz" in ctl.refusal(file.getvalue())


REFUSALS = {
    "empty": b"",
    "neither a .npy file nor a PNG": b"1, 2, 3\n",
    "gzip": gzip.compress(encode([1.0])),
    "dtype is object": encode(np.array([{}, None])),
    "structured": encode(np.zeros(2, [("a", "f4"), ("\N{GREEK SMALL LETTER PI}", "i2")]), (3, 0)),
    "dtype is string": encode(["text"]),
    "dtype is datetime64": encode(np.zeros(2, "M8[ns]")),
    "dtype is float128": with_header("{'descr': '<f16'}"),
    "dtype is raw": encode(np.zeros(2, "V4")),
    "one array": encode([1.0]) * 2,
    "version is 4.0": b"\x93NUMPY\4\0" + bytes(64),
    "header has 4294967295 bytes": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "header has 0 bytes": with_header(""),
    "expected a dict": with_header("[]"),
    "expected a dtype": with_header("{'descr': '<f4"),
    "True or False": with_header("{'fortran_order': 0}"),
    "one each of": with_header("{'shape': (), 'shape': ()}"),
    "has no shape": with_header("{'descr': '<f4', 'fortran_order': False}"),
    'a length from 0 to 2^63 - 1 at "-1': with_shape("(-1,)"),
    'at "9223372036854775808': with_shape((2**63,)),
    "expected a comma": with_shape("(2 3)"),
    "more than 32 axes": with_shape((1,) * 33, bytes(4)),
    "2^63 bytes or more": with_shape((2**32, 2**32)),
    "2^56 bytes": with_shape((0, 2**60)),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_the_file_and_the_cause(ctl, cause):
    assert cause in ctl.refusal(REFUSALS[cause])


@pytest.mark.parametrize(("path", "cause"), [("gone.npy", "No such file"), (".", "Is a directory")])
def test_unreadable(ctl, path, cause):
    assert f"{path}: cannot read it: {cause}" in ctl.fail(2, "run", "mirror", path, "-o", "out.npy")


def test_damaged_headers_are_read_or_refused(ctl):
    rng = np.random.default_rng(2)
    whole = np.frombuffer(encode(np.asfortranarray(sample("f4", (2, 3)))), np.uint8)
    for _ in range(40):
        damaged = whole.copy()
        damaged[rng.integers(6, 70)] = rng.choice(list(b"\0\xff\x1b'(),:{} 09"))
        result = ctl("run", "mirror", "-", "-o", "-", feed=damaged.tobytes())
        assert result.returncode in (0, 2) and result.stderr[:-1].isprintable(), result.stderr
