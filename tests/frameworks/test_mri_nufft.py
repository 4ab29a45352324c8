"""gpud's backend for mri-nufft, beside that package's backend for FINUFFT."""

import sys
import types

import gpud
import numpy as np
import pytest
import torch
from support.fourier_cases import assert_close, values
from support.programs import BUILD, run_program

with pytest.MonkeyPatch.context() as patch:
    # mri-nufft imports every backend that is installed, and new PyTorch makes this one fail.
    patch.setitem(sys.modules, "torchkbnufft", None)
    import mrinufft

gpud.mri.register_backend()

COILS, POINTS = 3, 1500


def operators(rng, shape, has_maps=True, has_density=False, dtype="c16", **keywords):
    """That of gpud and that of FINUFFT."""
    real = np.finfo(dtype).dtype
    samples = rng.uniform(-np.pi, np.pi, (POINTS, len(shape))).astype(real)
    maps = values(rng, (COILS, *shape), dtype)
    keywords |= {
        "smaps": maps / np.linalg.norm(maps, axis=0) if has_maps else None,
        "density": rng.uniform(0.5, 1.5, POINTS).astype(real) if has_density else False,
        "n_coils": COILS,
        "eps": 1e-11 if dtype == "c16" else 1e-5,
    }
    return [mrinufft.get_operator(name)(samples, shape, **keywords) for name in ("gpud", "finufft")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_maps", [True, False])
@pytest.mark.parametrize("has_density", [True, False])
@pytest.mark.parametrize(
    ("shape", "dtype", "keywords"),
    [
        ((25,), "c16", {}),
        ((16, 21), "c8", {}),
        ((9, 8, 10), "c16", {"n_batchs": 2, "squeeze_dims": False}),
    ],
)
def test_the_operators_agree(shape, dtype, keywords, has_density, has_maps):
    rng = np.random.default_rng(0)
    ours, theirs = operators(rng, shape, has_maps, has_density, dtype, **keywords)
    x, y = values(rng, ours.img_full_shape, dtype), values(rng, ours.ksp_full_shape, dtype)
    assert_close(ours.op(x), theirs.op(x), 5 * ours.eps, "op")
    assert_close(ours.adj_op(y), theirs.adj_op(y), 5 * ours.eps, "adj_op")
    wanted = theirs.adj_op(theirs.op(x).reshape(y.shape) - y)
    assert_close(ours.data_consistency(x, y), wanted, 5 * ours.eps, "data_consistency")


@pytest.mark.filterwarnings("ignore:Lipschitz")
@pytest.mark.parametrize("solver", ["cg", "lsqr", "lsmr"])
@pytest.mark.parametrize(("has_maps", "has_density"), [(True, False), (True, True), (False, False)])
def test_the_solvers_give_the_same_image(solver, has_maps, has_density):
    rng = np.random.default_rng(1)
    pair = operators(rng, (20, 18), has_maps, has_density)
    image = values(rng, pair[0].img_full_shape, "c16").squeeze()
    scan, found = pair[1].op(image), []
    for operator in pair:
        np.random.seed(0)  # cg estimates its step from a random image.
        found.append(operator.pinv_solver(scan.copy(), solver, max_iter=10, progressbar=False))
    assert_close(*found, 1e-8, "the two backends")
    # With a density, mri-nufft 1.5's lsqr and lsmr add their first guess to the whole solution.
    if solver == "cg" or not has_density:
        assert_close(found[0], image, 0.5, "the true image")


def test_new_maps_samples_and_weights_take_effect():
    rng = np.random.default_rng(2)
    pair = operators(rng, (12, 14))
    y = values(rng, (COILS, POINTS), "c16")
    changes = {
        "smaps": values(rng, (COILS, 12, 14), "c16"),
        "samples": rng.uniform(-3, 3, (POINTS, 2)),
        "density": rng.random(POINTS),
    }
    for name, value in changes.items():
        for operator in pair:
            setattr(operator, name, value)
        assert_close(*(operator.adj_op(y) for operator in pair), 1e-10, name)
    with pytest.raises(ValueError, match="read-only"):
        pair[0].smaps[0] = 0


def test_finuffts_options_are_accepted_unless_they_change_the_result():
    rng = np.random.default_rng(5)
    pair = operators(rng, (12, 14), upsampfac=2.0, nthreads=1, modeord=0)
    x = values(rng, (12, 14), "c16")
    assert_close(*(operator.op(x) for operator in pair), 1e-10, "op")
    for name in "modeord", "isign", "spreadinterponly":
        with pytest.raises(NotImplementedError, match=name):
            operators(rng, (12, 14), **{name: 1})


def test_computed_density_makes_the_adjoint_nearly_an_inverse():
    samples = mrinufft.initialize_2D_radial(100, 64, in_out=True).astype("f4") * 2 * np.pi
    image = np.exp(-(((np.indices((32, 32)) - 14) / 5) ** 2).sum(0)).astype("c8")
    operator = mrinufft.get_operator("gpud")(samples, image.shape, density=True)
    assert_close(operator.adj_op(operator.op(image)), image, 0.1, "with density")


@pytest.mark.parametrize("method", ["op", "adj_op"])
def test_autograd_gives_the_same_gradients(method, monkeypatch):
    # mri-nufft's autograd needs only a base class from deepinv, which is a large package.
    physics = types.SimpleNamespace(LinearPhysics=object)
    monkeypatch.setitem(sys.modules, "deepinv.physics.forward", physics)
    rng = np.random.default_rng(3)
    pair = operators(rng, (10, 12), squeeze_dims=False)
    data = values(rng, pair[0].img_full_shape if method == "op" else pair[0].ksp_full_shape, "c16")
    found = []
    for operator in pair:
        module = operator.make_autograd(wrt_data=True, wrt_traj=True)
        source = torch.tensor(data, requires_grad=True)
        (getattr(module, method)(source) - 1).abs().square().sum().backward()
        found.append([source.grad.numpy(), module.samples.grad.numpy()])
    for ours, theirs in zip(*found, strict=True):
        assert theirs.any()
        assert_close(ours, theirs, 1e-9, method)


ON_THE_GPU = """
import sys
sys.modules["torchkbnufft"] = None
import gpud, mrinufft, numpy as np

gpud.mri.register_backend()
rng = np.random.default_rng(4)
samples = rng.uniform(-3, 3, (300, 2))
maps, x, y = (rng.random(shape) + 1j for shape in [(8, 24, 24), (24, 24), (8, 300)])
common = dict(density=rng.random(300), n_coils=8, smaps=maps)
ours = mrinufft.get_operator("gpud")(samples, x.shape, on="gpu", **common)
theirs = mrinufft.get_operator("finufft")(samples, x.shape, **common)
got = ours.data_consistency(x, y)
assert gpud.totals() == {("gpu", None): 1}
wanted = theirs.data_consistency(x, y)
assert np.linalg.norm(got - wanted) < 5e-6 * np.linalg.norm(wanted)
"""


def test_a_gradient_is_one_request_to_the_gpu(gpu_daemon):
    variables = {"GPUD_SOCKET": gpu_daemon.socket, "PYTHONPATH": BUILD / "python"}
    result = run_program(sys.executable, "-c", ON_THE_GPU, **variables)
    assert result.returncode == 0, result.stderr
