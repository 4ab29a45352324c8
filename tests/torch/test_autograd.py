"""gpud.torch against PyTorch's own checks and operators."""

import contextlib
import inspect
import itertools
import pickle
import re

import gpud
import gpud.mri
import gpud.torch as gt
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

DIRECTIONS = pytest.mark.parametrize("direction", [None, "forward", "backward"])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def real(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def complex_(*shape):
    return real(*shape, dtype=torch.complex128)


def check(op, *inputs, **attrs):
    def function(*given):
        return gt.run(op, *given, **attrs)

    assert gradcheck(function, inputs)
    assert gradcheck(function, inputs, fast_mode=True, check_forward_ad=True)
    assert gradgradcheck(function, inputs, fast_mode=True, check_fwd_over_rev=True)


@pytest.mark.parametrize("shape", [(), (2, 5)])
@pytest.mark.parametrize("approximate", [False, True])
def test_gelu(shape, approximate):
    check("gelu", x := real(*shape), approximate=approximate)
    theirs = torch.nn.functional.gelu(x, approximate="tanh" if approximate else "none")
    torch.testing.assert_close(gt.gelu(x, approximate=approximate), theirs)


def test_adjust_hsv_in_yiq():
    check("adjust_hsv_in_yiq", real(2, 2, 3), delta_hue=0.7, scale_saturation=1.3, scale_value=0.6)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (gt.gelu, (5, 7)),
        (lambda x: gt.embedding_bag(torch.tensor([[0, 1], [1, 3]], dtype=torch.uint8), x), (4, 9)),
        (lambda x: gt.adjust_hsv_in_yiq(x, delta_hue=1), (2, 2, 3)),
        (lambda x: gt.projective_transform(x, torch.tensor([1.0, 0, 1, 0, 1, 0, 0, 0])), (4, 5)),
    ],
)
def test_bfloat16_is_float32_rounded(function, shape):
    narrow = real(*shape, dtype=torch.bfloat16)
    wide = narrow.detach().float().requires_grad_()
    got, want = function(narrow), function(wide)
    torch.testing.assert_close(got, want.bfloat16())
    got.sum().backward()
    want.sum().backward()
    torch.testing.assert_close(narrow.grad, wide.grad.bfloat16())


def test_resampler():
    check("resampler", real(2, 3, 4, 2), (torch.rand(2, 5, 2).double() * 5 - 1).requires_grad_())


def test_resampler_with_channels_first_is_grid_sample():
    data, warp = real(2, 3, 4, 5), (torch.rand(2, 3, 2, 2).double() * 5 - 1).requires_grad_()
    grid = warp / torch.tensor([2, 1.5]) - 1
    want = torch.nn.functional.grid_sample(data, grid, align_corners=True)
    torch.testing.assert_close(gt.resampler(data, warp, data_format="channels_first"), want)
    check("resampler", data, warp, data_format="channels_first")


@pytest.mark.parametrize(("shape", "batch"), [((3, 5), ()), ((2, 3, 4), ()), ((2, 2, 4, 3), (2,))])
def test_projective_transform_with_channels_first(shape, batch):
    transforms = torch.tensor([1, 0, -1, 0, 1, -1, 0, 0]) + 0.05 * torch.randn(*batch, 8)
    attrs = {"interpolation": "bilinear", "data_format": "channels_first"}
    check("projective_transform", real(*shape), transforms, output_shape=(5, 6), **attrs)


@pytest.mark.filterwarnings("ignore:Input #. requires gradient and is not a double")
@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_correlation_cost(data_format):
    """It takes only float32, but is linear in each input, so a large step is exact."""
    attrs = {"kernel_size": 1, "max_displacement": 1, "stride_1": 1, "stride_2": 1, "pad": 1}
    inputs = [real(1, 2, 3, 2, dtype=torch.float32) for _ in range(2)]
    assert gradcheck(
        lambda a, b: gt.correlation_cost(a, b, data_format=data_format, **attrs), inputs, eps=0.5
    )


def test_embedding_bag():
    indices = torch.tensor([[0, 2, 2], [3, 0, 1]])
    check("embedding_bag", indices, real(5, 2), real(2, 3))
    check("embedding_bag", indices, real(5, 2).detach(), real(2, 3))
    check("embedding_bag", indices, real(5, 2), None, combiner="mean")


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("fill_mode", ["constant", "reflect", "wrap", "nearest"])
@pytest.mark.parametrize(
    ("shape", "batch"), [((3, 5), ()), ((1, 4, 2), (1,)), ((2, 4, 3, 2), (2,)), ((2, 2, 1, 1), ())]
)
def test_projective_transform(interpolation, fill_mode, shape, batch):
    noise = torch.randn(*batch, 8) * torch.tensor([0.3, 0.3, 1, 0.3, 0.3, 1, 0.03, 0.03])
    transforms = torch.tensor([1, 0, -1, 0, 1, -1, 0, 0]) + noise
    attrs = {"interpolation": interpolation, "fill_mode": fill_mode, "fill_value": 2.5}
    check("projective_transform", real(*shape), transforms, output_shape=(5, 6), **attrs)


@DIRECTIONS
@pytest.mark.parametrize("rank", [1, 2])
def test_fft(direction, rank):
    check("fft", complex_(2, 3, 2), rank=rank, fft_direction=direction)


@DIRECTIONS
@pytest.mark.parametrize("points_move", [False, True])
def test_nufft(direction, points_move):
    points = real(2, 1, 3, 2).requires_grad_(points_move)
    attrs = {"tol": 1e-12, "fft_direction": direction}
    check("nufft", complex_(2, 3, 2), points, **attrs)
    check("nufft", complex_(1, 2, 3), points, transform_type="type_1", grid_shape=(2, 3), **attrs)


@DIRECTIONS
def test_nufft_type3(direction):
    attrs = {"tol": 1e-12, "fft_direction": direction}
    check("nufft_type3", complex_(3), real(3, 1), real(2, 1), **attrs)
    check("nufft_type3", complex_(2, 3), real(2, 1, 3, 2), real(1, 4, 2), **attrs)


def test_interp_and_spread():
    points = real(2, 3, 2).detach()
    check("interp", complex_(4, 5), points, tol=0.2)
    check("spread", complex_(1, 3), points, tol=0.2, grid_shape=(4, 5))


def test_complex_gradients_are_torchs():
    x, weights = complex_(3, 4), complex_(4, 3).detach()
    ours, theirs = (
        torch.autograd.grad((f(x.conj().T).conj() * weights).imag.sum(), x)
        for f in (gt.fft, torch.fft.fft)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("shape", [(2, 4, 5, 3), (0, 4, 5, 3)])
def test_narrow_dtypes_and_empty_batches(dtype, shape):
    def gradient(images):
        shift = np.float32([1, 0, 0.5, 0, 1, 0.25, 0, 0])
        moved = gt.projective_transform(images, shift, interpolation="bilinear")
        result = gt.gelu(gt.adjust_hsv_in_yiq(moved, delta_hue=1))
        return torch.autograd.grad(result.sum(), images)[0]

    images = real(*shape, dtype=dtype)
    limit = 20 * torch.finfo(dtype).eps
    torch.testing.assert_close(
        gradient(images), gradient(images.double()).to(dtype), atol=limit, rtol=limit
    )


def test_gradients_run_where_the_call_did(gpu_daemon, monkeypatch):
    monkeypatch.setenv("GPUD_SOCKET", str(gpu_daemon.socket))
    source, points = complex_(6), gpud.constant(np.linspace(-3, 3, 5)[:, None])
    before = gpud.totals().get(("gpu", None), 0)
    there, here = (
        torch.autograd.grad(gt.nufft(source, points, tol=1e-12, on=on).abs().sum(), source)
        for on in ("gpu", "local")
    )
    torch.testing.assert_close(there, here)
    assert gpud.totals()["gpu", None] == before + 2


def test_what_has_no_gradient():
    x = real(4, 4)
    assert not gt.connected_components(x).requires_grad
    with pytest.raises(NotImplementedError, match="projective_transform has no gradient for inp"):
        gt.projective_transform(x, real(8, dtype=torch.float32)).sum().backward()
    with pytest.raises(NotImplementedError, match="interp has no gradient for input 2"):
        gt.interp(complex_(16), real(3, 1)).abs().sum().backward()
    with pytest.raises(
        NotImplementedError, match="filter has no gradient for input 1 with kind max"
    ):
        gt.separable_filter(x, kind="maximum", sizes=3).sum().backward()
    with pytest.raises(
        NotImplementedError, match="interpolate has no gradient for input 1 with label"
    ):
        gt.interpolate(x, torch.ones(2, 1), label=True).sum().backward()


def test_a_refusal_waits_for_the_backward_pass_of_compiled_code():
    compiled = torch.compile(gt.fused, backend="aot_eager", fullgraph=True)
    y = compiled(real(3), program="x: x * x")
    with pytest.raises(NotImplementedError, match="fused has no gradient for input 1"):
        y.sum().backward()


def test_inputs_are_guarded_and_outputs_are_not():
    gt.gelu(real(3, dtype=torch.bfloat16)).mul_(2).sum().backward()
    x = real(3)
    gt.gelu(x).mul_(2).sum().backward()
    torch.testing.assert_close(x.grad, 2 * gt.gelu_grad(torch.ones(3).double(), x.detach()))
    y = gt.gelu(changed := x * 1)
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("function", "value", "cause"),
    [
        (gt.gelu, torch.ones(2, device="meta"), "input 1 is on meta"),
        (gt.gelu, torch.ones(2, dtype=torch.float8_e5m2), "(?i)float8"),
        (gt.gelu, torch.ones(2).to_sparse(), "(?i)sparse"),
        (lambda x: gt.gelu(x, out=x), torch.ones(2), "takes no out"),
        (gpud.gelu, torch.ones(2, requires_grad=True), "detach"),
        (gpud.gelu, torch.ones(2, dtype=torch.cfloat).conj().imag, "negative bit"),
        (gpud.gelu, torch.ones(2, device="meta"), "input 1"),
    ],
)
def test_refusals(function, value, cause):
    with pytest.raises(gpud.InvalidError, match=cause):
        function(value)


def test_the_core_module_reads_and_writes_tensors():
    x, out = torch.randn(3, 4), torch.empty(4, 3)
    assert gpud.gelu(x.T, approximate=False, out=out) is out
    torch.testing.assert_close(out, torch.nn.functional.gelu(x.T))


def test_functions():
    assert str(inspect.signature(gt.gelu)) == "(x, *, approximate=True, on=None, timeout=None)"
    assert set(gpud.ops()) < set(dir(gt)) and not hasattr(gt, "gelo")
    assert gt.gelu(x=torch.tensor(50.0)) == 50
    for function in (gt.gelu, gt.run):
        assert pickle.loads(pickle.dumps(function)) is function


def test_func_grad_and_compile():
    def loss(x):
        return gt.gelu(x * 2, approximate=False).sum()

    x = real(3)
    (want,) = torch.autograd.grad(torch.nn.functional.gelu(x * 2).sum(), x)
    torch.testing.assert_close(torch.func.grad(loss)(x), want)
    compiled = torch.compile(loss, backend="eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(x), x)[0], want)


@pytest.mark.parametrize("mode", ["forward", "adjoint", "normal"])
@pytest.mark.parametrize(("batch", "shape", "weighted"), [((2,), (3, 2), 1), ((), (2, 1, 2), 0)])
def test_sense(mode, batch, shape, weighted):
    source = complex_(*batch, *((2, 3) if mode == "adjoint" else shape))
    scanner = [real(3, len(shape)), complex_(2, *shape)] + [real(3)] * weighted
    check("sense", source, *scanner, mode=mode, method="toeplitz", tol=1e-13)


def test_real_sources():
    points = real(3, 1)
    check("nufft", real(4), points, tol=1e-12)
    check("nufft", real(3), points, tol=1e-12, transform_type="type_1", grid_shape=4)
    check("nufft_type3", real(3), points, real(2, 1), tol=1e-12)
    check("interp", real(4), points.detach(), tol=0.2)
    check("spread", real(3), points.detach(), tol=0.2, grid_shape=4)


@DIRECTIONS
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_dft(direction, norm):
    attrs = {"fft_direction": direction, "norm": norm}
    check("dft", complex_(2, 3), **attrs)
    check("dft", real(2, 3), axes=0, **attrs)
    for length in (4, 5):
        check("dft", real(length, 2), axes=(1, 0), kind="r2c", **attrs)
        check("dft", complex_(2, 3), kind="c2r", length=length, **attrs)


MODES = ["constant", "grid-constant", "nearest", "reflect", "mirror", "wrap", "grid-wrap"]


def check_adjoint(op, x, *others, **attrs):
    """For an operator that is linear in x but for a constant, the whole Jacobian is known."""

    def function(x):
        return gt.run(op, x, *others, **attrs)

    with torch.no_grad():
        basis = torch.eye(x.numel(), dtype=x.dtype).reshape(-1, *x.shape)
        jacobian = (torch.vmap(function)(basis) - function(0 * x)).flatten(1)
    grad = torch.randn_like(y := function(x))
    torch.testing.assert_close(
        torch.autograd.grad(y, x, grad)[0].flatten(), jacobian @ grad.flatten()
    )


@pytest.mark.parametrize(("mode", "order"), list(zip(3 * MODES, itertools.cycle(range(6)))))
def test_resampling(mode, order):
    attrs = {"mode": mode, "order": order, "cval": 2}
    for shape in [(2, 7, 1, 2), (1, 2, 33, 1)]:
        x = real(*shape)
        check_adjoint("zoom", x, shape=(11, 4), axis=-3, **attrs)
        check_adjoint(
            "zoom", x, 3 * real(2).detach(), shape=(5, 9), axis=1, grid_mode=True, **attrs
        )
        check_adjoint("interpolate", x, 6 * real(3, 4, 5).detach(), axis=1, **attrs)
        matrix, shifts = real(2, 3).detach(), real(2).detach()
        check_adjoint("interpolate", x, matrix, shifts, shape=(3, 4), pad=1, **attrs)
        if order > 1:
            check_adjoint("spline_filter", x, **attrs)
            check_adjoint("spline_filter", x, axes=(-2, 1), pad=2, **attrs)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("antialias", [False, True])
def test_resize(method, antialias):
    attrs = {"method": method, "antialias": antialias}
    check_adjoint("resize", real(41, 3), size=(9, 7), **attrs)
    check_adjoint("resize", real(2, 5, 14, 2), size=(6, 3), top=0.5, left=2, right=12.5, **attrs)


@pytest.mark.parametrize("mode", MODES)
def test_separable_filter(mode):
    attrs = {"mode": mode, "cval": 2}
    check(
        "separable_filter",
        real(3, 2),
        real(9),
        sizes=(2, 7),
        axes=(-1, 0),
        origins=(-1, 2),
        **attrs,
    )
    check("separable_filter", real(1, 4), real(3), sizes=3, **attrs)
    check_adjoint("separable_filter", real(5, 3), sizes=4, kind="mean", origins=1, **attrs)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (gt.gelu, torch.linspace(-3, 3, 4)),
        (lambda x: gt.gelu(x, approximate=False), torch.linspace(-3, 3, 4)),
        (lambda x: gt.zoom(x.sin(), shape=5), torch.rand(3)),
        (lambda x: gt.nufft(x, x[:, None], tol=1e-12).real, torch.rand(3)),
        (lambda x: gt.resampler(x.exp().view(1, 2, 2, 1), x.view(1, 2, 2)), torch.rand(4)),
    ],
)
def test_every_way_to_a_hessian_agrees(function, x):
    def loss(x):
        return function(x).square().sum()

    x = x.double()
    assert gradgradcheck(loss, [x.clone().requires_grad_()])
    want = torch.autograd.functional.hessian(loss, x, vectorize=True)
    for outer, inner in itertools.product([torch.func.jacfwd, torch.func.jacrev], repeat=2):
        torch.testing.assert_close(outer(inner(loss))(x), want)


def test_third_derivatives():
    def slopes(x, points):
        loss = gt.nufft(gt.zoom(x, shape=4), points, tol=1e-13).abs().square().sum()
        return torch.autograd.grad(loss, (x, points), create_graph=True)

    assert gradgradcheck(slopes, (real(3), real(2, 1)), fast_mode=True)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("view", [lambda a: a, np.flipud, lambda a: np.broadcast_to(a, a.shape)])
def test_a_numpy_input_may_change_before_the_backward_pass(backend, view):
    def loss(x, points):
        return gt.nufft(x, points).abs().square().sum()

    points, x = np.random.default_rng(0).uniform(-3, 3, (20, 1)), complex_(6)
    want = torch.autograd.grad(loss(x, torch.tensor(points)), x)
    found = (torch.compile(loss, backend=backend) if backend else loss)(x, view(points))
    points *= 0.5
    torch.testing.assert_close(torch.autograd.grad(found, x), want)


def test_a_constant_is_not_copied():
    points = gpud.constant(np.linspace(-3, 3, 5)[:, None])
    y = gt.nufft(x := complex_(4), points)
    assert y.grad_fn.saved_tensors[1].data_ptr() == points.ctypes.data
    compiled = torch.compile(lambda x: gt.nufft(x, points), backend="aot_eager")
    torch.testing.assert_close(compiled(x), y)


@pytest.mark.parametrize("tol", [1e-9, np.float64(1e-9)])
def test_compiled_code_takes_the_constants_of_a_sense(tol):
    torch.compiler.reset()  # Earlier tests may have made the compiler give up on gt.run.
    sense = gpud.mri.Sense(real(9, 2).detach(), complex_(2, 3, 4).detach(), np.arange(9), 1e-9)

    def normal(x):
        return gt.sense(x, sense.points, sense.maps, sense.weights, mode="normal", tol=tol)

    x, grad = complex_(3, 4), complex_(3, 4).detach()
    (got,) = torch.autograd.grad(torch.compile(normal, backend="aot_eager")(x), x, grad)
    torch.testing.assert_close(got, torch.from_numpy(sense.normal(grad)))
    with pytest.raises(gpud.InvalidError, match=r"requires a gradient.*gpud\.torch\.sense"):
        sense.normal(x)


@pytest.mark.parametrize("autocast", [False, True])
def test_a_constant_beside_an_array_that_the_compiler_cannot_follow(autocast):
    torch.compiler.reset()
    points, frequencies = np.linspace(-3, 3, 5)[::-1, None], gpud.constant(np.ones((2, 1)))

    def function(x):
        return gt.nufft_type3(x, points, frequencies)

    with torch.autocast("cpu", enabled=autocast):
        got = torch.compile(function, backend="aot_eager")(x := complex_(5))
    torch.testing.assert_close(got, function(x))


@pytest.mark.parametrize("axis", [-2, -3])
def test_interpolate_counts_a_negative_axis_from_the_end(axis):
    x, coordinates = real(3, 3, 3), 2 * torch.rand(2, 4)
    check_adjoint("interpolate", x, coordinates, axis=axis)
    torch.library.opcheck(torch.ops.gpud.interpolate.default, (x, coordinates), {"axis": axis})


def test_autocast_widens_only_what_it_must():
    layer, data = torch.nn.Linear(2, 2), torch.rand(1, 3, 3, 2)
    with torch.autocast("cpu"):
        narrow = layer(data)
        assert gt.gelu(narrow).dtype == narrow.dtype == torch.bfloat16
        assert gt.projective_transform(narrow, narrow.flatten()[:8]).dtype == torch.bfloat16
        results = gt.resampler(narrow, data), gt.dft(narrow), gt.zoom(narrow, shape=2)
    wide = narrow.float()
    torch.testing.assert_close(
        results, (gt.resampler(wide, data), gt.dft(wide), gt.zoom(wide, shape=2))
    )
    sum(y.abs().sum() for y in results).backward()
    assert layer.weight.grad.any()


@pytest.mark.parametrize("watcher", [contextlib.nullcontext(), torch.device("cpu")])
def test_arguments_are_those_of_gpud_run(watcher):
    """Under a mode such as torch.device, calls go through PyTorch's dispatcher."""
    x = np.arange(6, dtype=">f4").reshape(2, 3)
    attrs = {"shape": np.int64([4]), "axis": np.int8(1), "cval": 1, "mode": None}
    want = torch.from_numpy(gpud.zoom(x, dtype=np.float64, **attrs))
    with watcher:
        for name, dtype in [("zoom", np.float64), ("gpud.zoom.reference", torch.float64)]:
            torch.testing.assert_close(gt.run(name, x, None, dtype=dtype, **attrs), want)
        with pytest.raises(gpud.InvalidError, match="colour"):
            gt.gelu(x, colour=1)
        with pytest.raises(gpud.InvalidError, match="gelo"):
            gt.run("gelo", x)


@pytest.mark.parametrize(
    "attrs",
    [
        {"order": 1.5},
        {"order": True},
        {"order": [1]},
        {"label": 1},
        {"cval": "one"},
        {"cval": True},
        {"mode": 3},
        {"shape": 2.5},
        {"shape": [True]},
        {"timeout": "soon"},
        {"timeout": True},
        {"on": 3},
    ],
    ids=str,
)
def test_a_wrong_type_gets_the_same_error_when_traced(attrs):
    class Model(torch.nn.Module):
        def forward(self, x):
            return gt.zoom(x, **{"shape": [4], **attrs})

    x = torch.ones(3, 2)
    with pytest.raises(gpud.InvalidError) as eager:
        Model()(x)
    torch.compiler.reset()
    for traced in (
        torch.autocast("cpu")(Model()),
        torch.vmap(Model()),
        torch.compile(Model(), backend="eager"),
        lambda x: torch.export.export(Model(), (x,), strict=False),
    ):
        with pytest.raises(gpud.InvalidError, match=re.escape(str(eager.value))):
            traced(x)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_forked_workers():
    def enlarge(images):
        return gt.run("gpud.zoom.cpu", gt.gelu(images[0]), shape=(5, 6))

    images = [torch.randn(3, 4) for _ in range(4)]
    gt.gelu(images[0])
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    found = list(torch.utils.data.DataLoader(images, collate_fn=enlarge, **options))
    torch.testing.assert_close(found, [enlarge([image]) for image in images])
