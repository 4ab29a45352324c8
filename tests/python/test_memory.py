"""Foreign arrays, out=, gpud.empty, and constants in pickles."""

import array
import copy
import ctypes
import mmap
import pickle
import subprocess
import sys

import gpud
import numpy as np
import pytest
from support.programs import BUILD, environment

X = np.linspace(-3, 3, 12).reshape(3, 4)
Y = gpud.gelu(X)
RESAMPLED = np.ones((1, 2, 2, 1)), np.zeros((1, 1, 2)), np.ones((1, 1, 1))
NUMPY_WRITES_DLPACK = np.from_dlpack(np.zeros(1)).flags.writeable


class OnlyDLPack:
    def __init__(self, values, device=1):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


class RefusesNumPy(OnlyDLPack):
    def __array__(self, dtype=None, copy=None):
        raise TypeError("use DLPack")


def submitted(op, *arrays, **keywords):
    return gpud.submit(op, *arrays, **keywords).result()


@pytest.fixture(params=[gpud.run, submitted])
def run(request):
    return request.param


@pytest.mark.parametrize("kind", [OnlyDLPack, RefusesNumPy, memoryview])
def test_foreign_inputs(run, kind):
    for part in (np.s_[:], np.s_[::-1, ::2], np.s_[:0]):
        np.testing.assert_array_equal(run("gelu", kind(X[part])), Y[part], strict=True)


def test_buffers(run):
    with mmap.mmap(-1, 3) as mapped:
        mapped.write(b"\1\0\2")
        for given in (b"\1\0\2", bytearray(b"\1\0\2"), mapped, (ctypes.c_uint8 * 3)(1, 0, 2)):
            assert gpud.constant(given).tolist() == [1, 0, 2]
    assert run("gelu", memoryview(np.float32([50]).tobytes()).cast("f")).tolist() == [50]


def test_gpu_tensors_are_refused(run):
    class OnlyCudaInterface:
        __cuda_array_interface__ = None

    for tensor in (OnlyDLPack(X, device=2), OnlyCudaInterface()):
        with pytest.raises(gpud.InvalidError, match=r"input 1 is a Only\w+ on a GPU"):
            run("gelu", tensor)
        with pytest.raises(gpud.InvalidError, match=r"out is a Only\w+ on a GPU"):
            run("gelu", X, out=tensor)


OUTS = {
    "plain": lambda: np.zeros((3, 4)),
    "strided": lambda: np.zeros((4, 6)).T[::2],
    "big-endian": lambda: np.zeros((3, 4), ">f8"),
    "shared": lambda: gpud.empty((3, 4)),
    "buffer": lambda: memoryview(array.array("d", [0] * 12)).cast("B").cast("d", (3, 4)),
}


@pytest.mark.parametrize("kind", OUTS)
def test_out(run, kind):
    for wrap in (lambda out: out, lambda out: (out,)):
        out = OUTS[kind]()
        assert run("gelu", X, out=wrap(out)) is out
        np.testing.assert_array_equal(out, Y)


@pytest.mark.skipif(not NUMPY_WRITES_DLPACK, reason="this NumPy takes all DLPack as read-only")
def test_out_through_dlpack(run):
    np.testing.assert_array_equal(run("gelu", X, out=OnlyDLPack(np.zeros((3, 4)))).values, Y)


def test_out_may_overlap_an_input(run):
    x = X.ravel().copy()
    run("gelu", x[:-1], out=x[1:])
    np.testing.assert_array_equal(x[1:], Y.ravel()[:-1])


def test_several_outs(run):
    want = gpud.resampler_grad(*RESAMPLED)
    for first in (None, np.zeros_like(want[0])):
        got = run("resampler_grad", *RESAMPLED, out=(first, second := np.zeros_like(want[1])))
        assert type(got) is tuple and got[1] is second and all(map(np.array_equal, got, want))
    with pytest.raises(gpud.InvalidError, match=r"\b2\b"):
        run("resampler_grad", *RESAMPLED, out=want[0])
    with pytest.raises(gpud.InvalidError, match="overlap"):
        run("resampler_grad", *RESAMPLED, out=(want[0], want[0].reshape(2, 1, 2)[:1]))


@pytest.mark.parametrize("timeout", [None, 3600])
def test_out_has_as_many_arrays_as_the_call_has_outputs(run, timeout):
    out = np.zeros((3, 4)), np.zeros((3, 4))
    run("fused", X, program="x: x + 1, -x", out=out, timeout=timeout)
    np.testing.assert_array_equal(out, (X + 1, -X))
    with pytest.raises(gpud.InvalidError, match=r"fused: .* 2 (outputs|arrays); it .* 1"):
        run("fused", X, program="x: x + 1", out=out, timeout=timeout)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (np.zeros((3, 4), np.float32), "float32"),
        (np.zeros((3, 4), np.int8), "int8"),
        (np.zeros((4, 3)), r"\[4, 3\]"),
        (np.zeros((4, 3, 2)).T, r"\[2, 3, 4\]"),
        (np.broadcast_to(0.0, (3, 4)), "read-only"),
        (gpud.constant(X), "read-only"),
        (X.tolist(), "not an array"),
        ((), "out has 0"),
    ],
)
def test_bad_out(run, out, cause):
    with pytest.raises(gpud.InvalidError, match=cause):
        run("gelu", X, out=out)


def test_empty():
    for shape, dtype in [(3, "f4"), ((), bool), ([2, 0], complex), (np.int8([2, 3]), np.uint8)]:
        ours, theirs = gpud.empty(shape, dtype), np.empty(shape, dtype)
        assert (type(ours), ours.shape, ours.dtype) == (np.ndarray, theirs.shape, theirs.dtype)
    for arguments in [(-1,), (1, "V2"), (1, ">f4"), ((1,) * 33,)]:
        with pytest.raises(gpud.InvalidError, match="empty: "):
            gpud.empty(*arguments)
    for shape in [2**50, 2**64, (2**40, 2**40, 0)]:
        with pytest.raises(gpud.TooLargeError):
            gpud.empty(shape)


def test_empty_reaches_the_daemon_without_a_copy(script, cpu_daemon):
    """Ordinary memory is staged in shared memory, which shows in the process's own accounts."""
    script("""
        def shared_kib():
            return int(open("/proc/self/status").read().split("RssShmem:")[1].split()[0])
        x, y = gpud.empty(2**20), gpud.empty(2**20)
        x[:], y[:] = 50, 0
        before = shared_kib()
        assert gpud.gelu(x, out=y, on="daemon") is y and (y == 50).all()
        assert gpud.submit("gelu", y, out=x, on="daemon").result() is x
        assert shared_kib() - before < 1024
        gpud.gelu(x.copy(), out=y, on="daemon")
        assert shared_kib() - before >= 1024
    """)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_constant_stays_one_in_a_pickle(protocol):
    constant = gpud.constant(X)
    for given in (constant, constant[1:, ::2]):
        again = pickle.loads(pickle.dumps(given, protocol))
        assert np.array_equal(again, given) and type(again) is type(constant)
        with pytest.raises(ValueError, match="WRITEABLE"):
            again.flags.writeable = True
    for derived in (constant + 1, constant.copy(), copy.deepcopy(constant)):
        again = pickle.loads(pickle.dumps(derived, protocol))
        assert type(again) is np.ndarray and again.flags.writeable
    assert pickle.loads(pickle.dumps(constant.view("V1"), protocol)).tobytes() == X.tobytes()
    assert type(constant * 2) is np.ndarray and isinstance(constant.sum(), float)


@pytest.mark.once
def test_importing_gpud_imports_no_framework(tmp_path):
    for name in ("torch", "tensorflow", "keras"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    variables = environment(PYTHONPATH=f"{BUILD / 'python'}:{tmp_path}")
    subprocess.run([sys.executable, "-c", "from gpud import *"], env=variables, check=True)
