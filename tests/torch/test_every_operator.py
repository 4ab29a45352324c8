"""Every operator under PyTorch's checks, vmap, compile and export, on its schema's examples."""

import sys

import gpud
import gpud.torch as gt
import pytest
import torch
from deploy.tools import output_of
from gpud._torch.tensors import to_tensor
from support import examples
from support.programs import BUILD
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing import assert_close

EVERY_OPERATOR = pytest.mark.parametrize("op", gpud.ops())

# The positions of the float inputs whose derivatives are refused.
REFUSED = {
    **dict.fromkeys(["interp", "spread", "projective_transform", "zoom"], (1,)),
    **dict.fromkeys(["distance_transform", "footprint_filter", "fused", "sense_solve"], range(16)),
    "interpolate": (1, 2),
}


def as_tuple(outputs):
    return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)


def is_float(x):
    return x.is_floating_point() or x.is_complex()


def calls(op, n, seed=0):
    for text in examples.all_forms(op, n):
        arrays, attrs = examples.arguments(op, text, seed)
        yield [to_tensor(array) for array in arrays], attrs


def typical_call(op, n):
    """The inputs require all the gradients that they have."""
    inputs, attrs = next(calls(op, n))
    for index, x in enumerate(inputs):
        x.requires_grad_(is_float(x) and index not in REFUSED.get(op, ()))
    return inputs, attrs


def with_gradients(outputs, inputs):
    losses = [y.abs().sum() for y in as_tuple(outputs) if y.requires_grad]
    wanted = [x for x in inputs if x.requires_grad]
    return outputs, losses and torch.autograd.grad(losses, wanted)


@EVERY_OPERATOR
def test_opcheck(op):
    torch.library.opcheck(getattr(torch.ops.gpud, op).default, *typical_call(op, 3))


@EVERY_OPERATOR
def test_fake_kernels_hold_at_other_sizes(op):
    """Lengths are traced at one N, and the formulas are then checked at another."""
    operator = getattr(torch.ops.gpud, op).default
    for (traced, attrs), (inputs, other_attrs) in zip(calls(op, 11), calls(op, 12), strict=True):
        if attrs != other_attrs:
            inputs = traced
        env = ShapeEnv(duck_shape=False)
        with FakeTensorMode(shape_env=env) as mode:
            fakes = [mode.from_tensor(x, static_shapes=False) for x in traced]
            promised = as_tuple(operator(*fakes, **attrs))
        values = {
            symbolic.node._expr: length
            for fake, x in zip(fakes, inputs, strict=True)
            for symbolic, length in zip(fake.shape, x.shape, strict=True)
            if isinstance(symbolic, torch.SymInt)
        }
        for fake, y in zip(promised, as_tuple(operator(*inputs, **attrs)), strict=True):
            shape = [n if isinstance(n, int) else n.node.expr.subs(values) for n in fake.shape]
            assert fake.dtype == y.dtype
            assert op == "skip_gram" or shape == list(y.shape), attrs


@EVERY_OPERATOR
def test_forward_mode_is_the_adjoint_of_the_gradient_or_both_are_refused(op):
    inputs, attrs = next(calls(op, 3))

    def dot(firsts, seconds):
        return sum((a.conj() * b).sum().real for a, b in zip(firsts, seconds, strict=True))

    for index in [i for i, x in enumerate(inputs) if is_float(x)]:

        def function(x, index=index):
            outputs = gt.run(op, *inputs[:index], x, *inputs[index + 1 :], **attrs)
            return tuple(filter(is_float, as_tuple(outputs)))

        point = (inputs[index],)
        change, grads = (tuple(map(torch.randn_like, xs)) for xs in (point, function(*point)))
        if grads and index in REFUSED.get(op, ()):
            with pytest.raises(
                NotImplementedError, match=f"{op} has no gradient for input {index + 1}"
            ):
                torch.func.vjp(function, *point)[1](grads)
            with pytest.raises(NotImplementedError, match=f"{op} has no forward-mode derivative"):
                torch.func.jvp(function, point, change)
        elif grads:
            tangents = torch.func.jvp(function, point, change)[1]
            gradient = torch.func.vjp(function, *point)[1](grads)
            scale = (dot(tangents, tangents) * dot(grads, grads) / grads[0].numel()).sqrt()
            assert abs(dot(grads, tangents) - dot(gradient, change)) < 3e-3 * scale


@EVERY_OPERATOR
def test_vmap_is_a_loop(op):
    for (first, attrs), (second, _) in zip(calls(op, 2), calls(op, 2, seed=1), strict=True):

        def function(*inputs, attrs=attrs):
            return as_tuple(gt.run(op, *inputs, **attrs))

        for mapped in {(0,), (len(first) - 1,), tuple(range(len(first)))}:
            other = [second[i] if i in mapped else x for i, x in enumerate(first)]
            dims = tuple(x.ndim if i in mapped else None for i, x in enumerate(first))
            both = [
                x if d is None else torch.stack([x, y], d)
                for x, y, d in zip(first, other, dims, strict=True)
            ]
            want = tuple(map(torch.stack, zip(function(*first), function(*other), strict=True)))
            assert_close(torch.vmap(function, dims)(*both), want, atol=1e-3, rtol=1e-3)


def test_vmap_does_not_lend_its_axis_to_an_item():
    with pytest.raises(gpud.InvalidError, match="rank 2"):
        torch.vmap(lambda x: gt.fft(x, rank=2))(torch.ones(3, 4, dtype=torch.complex64))
    assert torch.vmap(gt.connected_components)(torch.ones(0, 3, 4)).shape == (0, 3, 4)


@EVERY_OPERATOR
def test_compile_with_dynamic_shapes(op):
    torch.compiler.reset()
    counter, function = CompileCounterWithBackend("aot_eager"), getattr(gt, op)
    compiled = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    # PyTorch takes lengths that happen to be equal for one, so these values of N avoid that.
    for n in (13, 15):
        inputs, attrs = typical_call(op, n)
        # A symbolic float would have everything traced twice.
        with torch._dynamo.config.patch(specialize_float=True):
            got = with_gradients(compiled(*inputs, **attrs), inputs)
        assert_close(got, with_gradients(function(*inputs, **attrs), inputs))
    assert counter.frame_count == 1


class Everything(torch.nn.Module):
    def __init__(self, attrs):
        super().__init__()
        self.attrs = attrs

    def forward(self, inputs):
        return {op: gt.run(op, *inputs[op], **attrs) for op, attrs in self.attrs.items()}


def growing_axes(x, y):
    return {axis: torch.export.Dim.DYNAMIC for axis, n in enumerate(x.shape) if n != y.shape[axis]}


def test_an_export_loads_in_a_fresh_process(tmp_path):
    """The lengths that grow with N are dynamic, so the program also runs at another N."""
    traced, later = ({op: next(calls(op, n)) for op in gpud.ops()} for n in (13, 15))
    model = Everything({op: attrs for op, (_, attrs) in traced.items()})
    traced, later = ({op: inputs for op, (inputs, _) in found.items()} for found in (traced, later))
    dynamic = [{op: list(map(growing_axes, traced[op], later[op])) for op in traced}]
    program = torch.export.export(model, (traced,), dynamic_shapes=dynamic)
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save((later, model(later)), tmp_path / "data.pt")
    code = f"""
import gpud.torch, torch
inputs, want = torch.load({str(tmp_path / "data.pt")!r})
model = torch.export.load({str(tmp_path / "model.pt2")!r}).module()
torch.testing.assert_close(model(inputs), want)
x = inputs["gelu"][0].requires_grad_()
model(inputs)["gelu"].sum().backward()
torch.testing.assert_close(x.grad, gpud.torch.gelu_grad(torch.ones_like(x), x))
"""
    output_of(sys.executable, "-c", code, PYTHONPATH=BUILD / "python")


class Mean(torch.nn.Module):
    def __init__(self, program):
        super().__init__()
        self.program = program

    def forward(self, x, y):
        z = gt.fused(x, y, program=self.program)
        return z.sum() / z.shape[0]


@pytest.mark.parametrize("program", ["x, y: x[:2]", "x, y: x * y"])
def test_an_export_checks_its_fitted_lengths(program, tmp_path):
    """Both formulas hold for every length but 1."""
    model, shapes = Mean(program), [{0: torch.export.Dim(name)} for name in "mn"]
    exported = torch.export.export(model, (torch.ones(5), torch.ones(5)), dynamic_shapes=shapes)
    torch.export.save(exported.run_decompositions(), tmp_path / "model.pt2")
    for found in (exported, torch.export.load(tmp_path / "model.pt2")):
        assert found.module()(torch.ones(7), torch.ones(7)) == 1
        with pytest.raises(gpud.InvalidError, match=r"fused: an output has shape \[[17]\], but"):
            found.module()(torch.ones(1), torch.ones(7))


def test_compiled_code_checks_its_fitted_lengths():
    """The slice ends beyond the greatest length that is tried."""
    torch.compiler.reset()
    mapped = torch.vmap(Mean("x, y: x[:17000000]"), (0, None))
    compiled = torch.compile(mapped, backend="aot_eager", fullgraph=True, dynamic=True)
    assert compiled(torch.ones(1, 5, dtype=torch.bool), torch.ones(3)) == 1
    with pytest.raises(gpud.InvalidError, match=r"17000000\], but the traced program expects"):
        compiled(torch.ones(1, 17000001, dtype=torch.bool), torch.ones(3))


@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
def test_inductor_trains_a_model(monkeypatch):
    # PyTorch's caches on disk would answer with what an earlier version of gpud had traced.
    monkeypatch.setattr("torch._inductor.config.fx_graph_cache", False)
    monkeypatch.setattr("torch._functorch.config.enable_autograd_cache", False)
    points = torch.rand(7, 2) * 6 - 3

    def model(x):
        image = gt.zoom(gt.gelu(x.T), shape=(x.shape[1] + 2, 6))
        return gt.nufft(image, points, tol=1e-5)

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for shape in [(4, 5), (8, 3)]:
        x = torch.randn(shape, requires_grad=True)
        assert_close(with_gradients(compiled(x), [x]), with_gradients(model(x), [x]))
