"""gpud.torch against PyTorch's own checks and operators."""

import inspect
import pickle

import gpud
import gpud.torch as gt
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

DIRECTIONS = pytest.mark.parametrize("direction", [None, "forward", "backward"])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def real(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def complex_(*shape):
    return real(*shape, dtype=torch.complex128)


def check(op, *inputs, **attrs):
    assert gradcheck(lambda *given: gt.run(op, *given, **attrs), inputs)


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
    with pytest.raises(NotImplementedError, match="resampler_grad has no gradient"):
        gt.resampler_grad(real(1, 2, 2, 1), real(1, 1, 2), real(1, 1, 1))[1].sum().backward()
    (slope,) = torch.autograd.grad((gt.gelu(x) + x**3).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="gelu has no second derivative"):
        slope.sum().backward()


def test_inputs_are_guarded_and_outputs_are_not():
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


def test_export_is_refused_by_name():
    class Model(torch.nn.Module):
        def forward(self, x):
            return gt.gelu(x)

    with pytest.raises(NotImplementedError, match="gelu cannot be exported"):
        torch.export.export(Model(), (torch.ones(2),))


@pytest.mark.parametrize("mode", ["forward", "adjoint", "normal"])
@pytest.mark.parametrize(("batch", "shape", "weighted"), [((2,), (3, 2), 1), ((), (2, 1, 2), 0)])
def test_sense(mode, batch, shape, weighted):
    source = complex_(*batch, *((2, 3) if mode == "adjoint" else shape))
    scanner = [real(3, len(shape)), complex_(2, *shape)] + [real(3)] * weighted
    check("sense", source, *scanner, mode=mode, method="toeplitz", tol=1e-13)
