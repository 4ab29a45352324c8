"""gpud.function, with NumPy as the reference. RANDOM_PROGRAMS sets how many run at each ISA."""

import collections
import concurrent.futures
import multiprocessing
import operator
import os
import pickle
import sys
import time
import tracemalloc
import types
from pathlib import Path

import gpud
import numpy as np
import pytest
from gpud._recording import plans
from ml_dtypes import bfloat16
from support import random_programs
from support.programs import BUILD, run_program

PROGRAMS = int(os.environ.get("RANDOM_PROGRAMS", "150"))
X = np.linspace(0.25, 3, 24, dtype=np.float32).reshape(2, 3, 4)
LARGE = 100_000  # Too many elements to be compared whole with a sample.

local = gpud.function(on="local")
strict = gpud.function(on="local", strict=True)


def assert_same(got, wanted):
    assert type(got) is type(wanted)
    if isinstance(wanted, tuple | list):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
        return
    assert (got.dtype, got.shape, got.flags.c_contiguous) == (wanted.dtype, wanted.shape, True)
    np.testing.assert_allclose(got, wanted, 2e-6, 2e-6)


def run_programs(first, count, on, **variables):
    script = Path(random_programs.__file__)
    variables |= {"PYTHONPATH": BUILD / "python", "OPENBLAS_NUM_THREADS": 1}
    for start in range(first, first + count, 100):
        some = min(first + count - start, 100)
        result = run_program(sys.executable, script, start, some, on, **variables)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("first", "isa"),
    [(0, "scalar"), (10**6, "baseline"), (2 * 10**6, "avx2"), (3 * 10**6, "avx512")],
)
def test_random_programs(first, isa):
    run_programs(first, PROGRAMS, "local", GPUD_ISA=isa)


def test_random_programs_on_the_gpu(gpu_daemon):
    run_programs(4 * 10**6, PROGRAMS // 5, "gpu", GPUD_SOCKET=gpu_daemon.socket)


EXPRESSIONS = """
x.sum(), x.prod(0), x.mean((0, 2), keepdims=True), x.var(ddof=1), x.std(-1), x.argmax(), x.argmin(1)
np.add.reduce(x), np.maximum.reduce(x, axis=None), np.logical_or.reduce(x > 2, 1), np.ptp(x, 1)
x.sum(dtype=np.float64), (x * 60).astype('B').sum(dtype='B'), x.astype('h').mean(), x.var(dtype='d')
x.sum(1, where=x > 1, initial=2), x.max(0, where=x < 2, initial=-1), np.count_nonzero(x > 1, 0)
[np.linalg.norm(x, order, 1) for order in (None, 0, 1, 2, 3, np.inf, -np.inf)]
np.linalg.norm(x * 1j), np.linalg.norm(x, 'fro', (0, 2)), np.vdot(x * 1j, x.T), x[0, 0] @ x[1, 1]
(x + 1j).var(0), (x + 1j).prod(0), np.exp(1j * x), np.angle(x - 2j, deg=True), (x * 1j).round(1)
np.add(x, 1, dtype='d'), np.multiply(x, 2, out=np.empty_like(x, 'd'))
np.sqrt(x, out=x * 0, where=x > 1), np.nan_to_num(np.where(x > 1, np.nan, x)), np.float_power(x, 2)
divmod(x, 0.7), 2 ** x, x ** x, x.astype('i') ** x.astype('i'), np.heaviside(x - 3, 0.5), x.round(2)
x.astype('B') < -1, x.astype('B') != 300, x.astype('Q') > x.astype('q') - 1, x.clip(max=2), +x
np.pad(x, 1, constant_values=7), np.roll(x, (1, 2), (0, 2)), np.hstack([x, x]), np.vstack([x, x])
np.stack(list(x.reshape(-1))), np.concatenate([x] * 70, 1), x.mT.copy()
np.zeros(3, like=x) + x[0, :, 0], np.ones_like(x, int, shape=3), x.reshape(4, 6, order='F').copy()
x + [1, 2, 3, 4], x * np.float64(2), x * np.array(2.0), x[1, 2, 3], x[..., 0].sum() + 1, -x.max()
gpud.gelu(x * 2) + 1, gpud.run('gelu', x.T, approximate=False), gpud.gelu(x, out=np.empty_like(x))
gpud.image.rotate(x + 1, 0.3) * 2, gpud.image.translate(x, [1, 0]), gpud.image.shear_x(x, 0.5, 1)
gpud.image.random_hsv_in_yiq(x[..., :3], 0.2, seed=1), gpud.image.shear_y(x, 0.5, [1, 2, 3, 4])
gpud.image.rotate(x, x[0, 0, :1]), gpud.image.translate(x, x[0, 0, :2])
gpud.image.dense_image_warp(x[None], x[None, ..., :2] - 1) + 1
x.__array_namespace__().exp(x), np.sum(x, 0, keepdims=np._NoValue), np.std(x, keepdims=np._NoValue)
x + gpud.noise.normal(1, x.shape, x.dtype), gpud.noise.uniform(x.argmax(), 5)
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_one_request_gives_numpys_answer(expression):
    f = eval(f"lambda x: ({expression})")
    assert_same(strict(f)(X), f(X))
    assert len(strict(f).explain(X).requests) == 1


INVALID = """x + np.ones(5); x[2]; x[0, 0, 0, 0]; x.reshape(5); x.sum(3); x[:0].max(); x & x;
-(x > 1); x.astype('B') + 300; x.astype('i') ** -1; x.astype('i') ** -x.astype('i');
np.stack([x, x[0]]); operator.iadd(x.astype('i'), 0.5); operator.iadd(x[0] + 1, x);
np.broadcast_to(x, x.shape).fill(0); x.transpose(0, 0, 1); np.pad(x, -1); x.sum(wrong=1);
len(x.sum()); x.nothing; gpud.gelu(x.astype('i'))"""


@pytest.mark.parametrize("expression", INVALID.split(";"))
def test_errors_are_numpys(expression):
    f = eval(f"lambda x: ({expression.strip()})")
    with pytest.raises(Exception) as wanted:
        f(X)
    with pytest.raises(wanted.type) as got:
        strict(f)(X)
    assert "strict" not in str(got.value)


def test_fusing_takes_few_steps_and_no_memory():
    def f(x):
        y = np.exp(x * 0.5 - 1)
        return ((y - y.mean()) / y.std()).max()

    x = np.linspace(0, 1, 10 * LARGE)
    (request,) = strict(f).explain(x).requests
    assert request.steps == ("fused", "fused") and request.output_bytes == 8
    assert f"[{x.size}]" not in strict(f).explain(x)
    tracemalloc.start()
    strict(f)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20


def test_only_the_used_part_of_an_argument_travels():
    (request,) = strict(lambda x: x[3] + x[7]).explain(np.ones((100, 50))).requests
    assert request.input_bytes == 2 * 50 * 8


def test_explain_shows_programs_that_read_well_and_run():
    def f(x):
        y = x[::2] + x[1::2]
        return np.where(y == y[::-1], y, -y)

    x = np.float32([1, 2, 3, 5, 4, -1])
    program = strict(f).explain(x).splitlines()[-1].partition("]  ")[2]
    assert program.startswith("x0: v0 = ") and "; v1 = " in program
    assert_same(gpud.run("fused", x, program=program, on="local"), f(x))


def test_new_values_need_no_new_plan(monkeypatch):
    def f(x, scale, offset, angle):
        y = np.roll(x[:, :, offset : offset + 2] * scale, offset, 1) ** scale
        y[:, offset] = scale
        return gpud.image.rotate(y + np.full(2, angle, "f"), angle, fill_value=scale)

    strict(f)(X, 0.3, 0, 0.1)
    monkeypatch.setattr(plans, "fuse", None)
    assert_same(strict(f)(X + 1, 0.7, 2, 0.9), f(X + 1, 0.7, 2, 0.9))


def test_cuts_go_on_and_are_explained():
    def f(x):
        y = x * 2
        if y.max() > 1:
            y = np.sort(y) + 1
        return y[y > 2] * 3

    assert_same(local(f)(X), f(X))
    explanation, first = local(f).explain(X), f.__code__.co_firstlineno
    assert [cut.line - first for cut in explanation.cuts] == [2, 3, 4]
    assert "y = np.sort(y) + 1" in explanation and len(explanation.requests) == 3
    with pytest.raises(gpud.InvalidError, match=r"strict.*if y.max\(\) > 1"):
        strict(f)(X)
    for cutting in (np.sort, lambda x: x[x > 1], lambda x: x[: x.argmin()], np.asarray):
        with pytest.raises(gpud.InvalidError, match="strict"):
            strict(cutting)(X)


def test_a_long_body_is_cut_where_the_least_is_alive():
    def f(x):
        total = x.sum()
        for _ in range(30):
            total = gpud.gelu(gpud.gelu(x + total / x.size) / 2).sum()
        return total

    x = np.linspace(0, 1, 1000)
    assert_same(strict(f)(x), f(x))
    explanation = strict(f).explain(x)
    assert [request.output_bytes for request in explanation.requests] == [8, 8, 8]
    assert {cut.line for cut in explanation.cuts} == {f.__code__.co_firstlineno + 3}


def test_much_work_is_cut_so_that_others_get_a_turn(monkeypatch):
    monkeypatch.setattr(plans, "_FAIR_BYTES", 5 * 8 * 777)
    explanation = strict(lambda x: gpud.gelu(gpud.gelu(gpud.gelu(x)))).explain(np.ones(777))
    assert len(explanation.requests) == 2


@pytest.mark.parametrize("dtype", ["f", "F"])
def test_very_long_bodies(dtype):
    def f(x):
        for step in range(1500):
            x = (x + np.roll(x, 1, step % 3)) * 0.5 if step % 50 == 0 else (x + step) - step
        return x

    assert_same(strict(f)(X.astype(dtype)), f(X.astype(dtype)))


def test_containers_and_keywords():
    pair = collections.namedtuple("pair", "first second")

    def f(batch, seen, *, scale):
        batch["sum"] = batch["x"][0] + batch["x"][1].first
        seen.append(batch["sum"] * scale)
        return {"pair": pair(batch["sum"].max(), "text")}

    batch, seen = {"x": [X, pair(X, None)]}, []
    result = strict(f)(batch, seen, scale=np.full(4, 2, "f"))
    assert result == {"pair": (6, "text")} and type(result["pair"].first) is np.float32
    assert_same(batch["sum"], 2 * X)
    assert batch["x"][0] is X
    np.testing.assert_array_equal(seen[0], 4 * X)


@pytest.mark.parametrize("empty", [collections.OrderedDict(), collections.defaultdict(list)])
def test_the_standard_librarys_other_dicts(empty):
    def f(batch):
        batch["y"] = batch["x"] * 2
        return batch.copy()

    batch = empty.copy()
    batch["x"] = X
    assert len(strict(f).explain(batch.copy()).requests) == 1
    result = strict(f)(batch)
    assert type(result) is type(empty) and result.__reduce__()[1] == empty.__reduce__()[1]
    assert_same([result["y"], batch["y"]], [2 * X, 2 * X])


def test_numpys_mark_for_no_value_may_be_positional():
    assert_same(local(lambda x: np.sum(x, 0, None, None, np._NoValue))(X), X.sum(0))


def test_assigning_to_flat():
    def f(x):
        y = x * 2
        before = y + 1
        y.flat = x[0, 0]
        y.flat[5] = 7
        return before, y + 1

    assert_same(local(f)(X), f(X))


def test_constants_and_buffers():
    def f(x, out):
        np.multiply(x, weights, out=out)
        return out

    weights, out = gpud.constant(X), gpud.empty(X.shape, X.dtype)
    assert strict(f)(gpud.constant(X), out) is out
    assert_same(out, X * X)
    with pytest.raises(ValueError, match="read-only"):
        strict(f)(X, weights)


@pytest.mark.parametrize("size", [4, LARGE])
def test_a_closures_buffer_may_be_overwritten(size):
    def f(x):
        for step in range(3):
            buffer[1] = step
            x = x + buffer
        buffer[:] = 9
        return x

    buffer = np.zeros(size)
    assert strict(f)(np.ones(size))[:3].tolist() == [1, 4, 1]


@pytest.mark.parametrize("size", [4, LARGE])
def test_an_argument_that_the_body_has_by_another_name(size):
    def f(x):
        before = x + 0
        holder.arrays[0][1] = 5
        x += 1
        return before, x * 2, holder.arrays[0].sum()

    answers = []
    for function in (f, local(f)):
        holder = types.SimpleNamespace(arrays=[np.zeros(size + 1)])
        answers.append(function(holder.arrays[0][:-1]))
    assert_same(*answers[::-1])


def test_a_change_that_the_search_cannot_foresee_is_an_error():
    def f(x):
        y = x + 1
        sys._getframe(0).f_globals["HIDDEN"][:] = 7
        return y

    globals()["HIDDEN"] = np.zeros(LARGE)
    with pytest.raises(gpud.InvalidError, match="an argument changed"):
        local(f)(globals()["HIDDEN"])


def test_updates_before_an_exception_are_kept():
    def f(x):
        x += 1
        raise KeyError

    x = X.copy()
    with pytest.raises(KeyError):
        strict(f)(x)
    assert_same(x, X + 1)


def test_stand_ins_that_escape_act_as_arrays():
    state = types.SimpleNamespace()

    def f(x):
        state.y = x * 2
        state.row = state.y[0]

    strict(f)(X)
    state.row += 1
    assert_same(state.y[0] + 0, 2 * X[0] + 1)
    assert_same(strict(lambda y: y[1] / 2)(state.y), X[1])
    assert_same(pickle.loads(pickle.dumps(state.row)), 2 * X[0] + 1)
    assert_same(gpud.gelu(state.row), gpud.gelu(2 * X[0] + 1))


def test_isinstance_takes_the_same_branch():
    f = strict(lambda x: (isinstance(x, np.ndarray), np.isscalar(x.sum()), np.iscomplexobj(x)))
    assert f(X) == (True, True, False)


def test_a_bfloat16_scalar_is_never_misread():
    x = X.astype(bfloat16)
    assert local(lambda x: np.stack([x.max(), x.min()]))(x).tolist() == [3, 0.25]
    for f in (lambda x: np.array([x.max()]), lambda x: np.zeros(1, bfloat16).fill(x.max())):
        with pytest.raises(TypeError):
            local(f)(x)


def test_norms_and_products_of_bfloat16_have_numpys_dtypes():
    def f(x):
        return np.linalg.norm(x), np.linalg.norm(x, 1, 0), x @ x

    assert_same(local(f)(x := np.arange(5).astype(bfloat16)), f(x))


def test_shuffling_a_stand_in_raises_rather_than_losing_rows(script):
    script("""
        import gpud, numpy as np, pytest
        for generator in (np.random.default_rng(0), np.random.RandomState(0)):
            with pytest.raises(UserWarning, match="shuffling"):
                gpud.function(lambda x: generator.shuffle(x), on="local")(np.eye(5))
        x = np.eye(5)
        gpud.function(lambda x: generator.shuffle(np.asarray(x)), on="local")(x)
        assert (x.sum(0) == 1).all() and (x != np.eye(5)).any()
    """)


def test_what_a_stand_in_lacks_names_the_alternative():
    with pytest.raises(AttributeError, match=r"np\.asarray"):
        local(lambda x: x.__array_interface__)(X)
    with pytest.raises(gpud.InvalidError, match="view"):
        local(lambda x: setattr(x, "dtype", np.int32))(X)
    with pytest.raises(gpud.InvalidError, match="reshape"):
        local(lambda x: setattr(x, "shape", -1))(X)


@pytest.mark.parametrize("dtype", "fd")
def test_a_numpy_scalar_of_a_half_takes_the_root(dtype):
    got = strict(lambda x: x ** np.float32(0.5))(np.array([-np.inf, -0.0, 4], dtype))
    assert str(got.tolist()) == "[nan, -0.0, 2.0]"


@pytest.mark.parametrize("dtype", "efd")
@pytest.mark.parametrize("shape", [(1,), (4, 6), (300, 70), (3, 1)])
def test_sums_of_negative_zeros_are_positive(shape, dtype):
    x = np.full(shape, -0.0, dtype)
    for total in strict(lambda x: (x.sum(0), x.mean(0), x.sum(-1), x.sum(())))(x):
        assert not np.signbit(total).any()


@strict
def doubled(x):
    return 2 * x


class Scaler:
    factor = 3

    @strict
    def scale(self, x):
        return doubled(x) * self.factor


def test_methods_and_nested_functions():
    assert_same(Scaler().scale(X), 6 * X)
    assert [request.steps for request in Scaler().scale.explain(X).requests] == [("fused",)]
    timed = gpud.function(lambda x: x + 1, on="local", timeout=60)
    assert_same(local(lambda x: timed(x * 2) * 2)(X), (X * 2 + 1) * 2)
    assert_same(local(lambda x: timed(x * 2) * 2)(X[:, ::2].T), (X[:, ::2].T * 2 + 1) * 2)


def test_pickles_and_forked_workers():
    for function, factor in [(doubled, 2), (Scaler().scale, 6), (local(np.negative), -1)]:
        for _ in range(2):
            assert_same(pickle.loads(pickle.dumps(function))(X), factor * X)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_same(pool.map(doubled, [X, X + 1]), [2 * X, 2 * X + 2])


def test_threads():
    def fill(out, row):
        out[row] = doubled(out[row] + row)

    out = np.ones((40, 100))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: local(fill)(out[row : row + 1], 0), range(40)))
        assert (out == 2).all()
        f = local(lambda x: list(pool.map(lambda k: gpud.gelu(x * k) + float(x.max()), range(20))))
        assert_same(f(X), f.__wrapped__(X))


def test_the_timeout_covers_the_whole_call():
    with pytest.raises(gpud.DeadlineError):
        gpud.function(lambda x: (time.sleep(0.02), x + 1), on="local", timeout=0.01)(X)
    for wrong in ({"on": "cpu"}, {"timeout": 0}):
        with pytest.raises(gpud.InvalidError):
            gpud.function(abs, **wrong)


def test_noise():
    values = gpud.noise.normal(5, (100, 200), np.float32)
    assert values.dtype == np.float32 and abs(values.mean()) < 0.03 and abs(values.std() - 1) < 0.03
    assert_same(values, gpud.noise.normal(np.uint8(5), (100, 200), np.float32))
    assert (gpud.noise.uniform(2**64 - 1, 9) != gpud.noise.uniform(1, 9)).all()
    for arguments in [(0.5, 3), (2**64, 3), (1, -1), (1, 3, int)]:
        with pytest.raises(gpud.InvalidError):
            gpud.noise.uniform(*arguments)


def test_a_chains_values_take_arithmetic():
    def f(y):
        return (y - y.mean()) / np.std(y) + weights, np.where(y == y.max(), 1, y.T.T)[0, ::2]

    weights, chain = np.ones(4, "f"), gpud.Chain(on="local")
    value = chain.gelu(X)
    first, second = f(value)
    last = chain.gelu(first)
    assert (second.shape, second.dtype) == ((2, 4), np.float32)
    weights[0] = 5
    wanted = f(gpud.gelu(X))
    assert_same(chain.run(last, second), (gpud.gelu(wanted[0]), wanted[1]))
    assert_same(chain.submit(value + 0, value + 0).result(), (gpud.gelu(X),) * 2)
    copied_chain, copied = pickle.loads(pickle.dumps((chain, first)))
    assert_same(copied_chain.run(copied), wanted[0])
    other = gpud.Chain().gelu(X)
    for wrong in (np.sort, lambda y: operator.iadd(y, 1), lambda y: y + other, lambda y: y[9]):
        with pytest.raises(gpud.InvalidError):
            wrong(value)
    with pytest.raises(TypeError, match="no data"):
        bool(value > 0)


def test_import_stays_lazy_and_old_numpy_gets_a_message(script):
    script("""
        import sys
        assert "gpud._recording" not in sys.modules
        np.__version__ = "1.24.0"
        assert "NumPy 2" in refusal(gpud.Error, gpud.function, abs)
    """)
