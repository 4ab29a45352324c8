"""A pack's operators in PyTorch. Names last for a process, so each test has its own."""

import sys

from deploy.tools import output_of
from support.programs import BUILD

SCRIPT = """
import gpud.torch as gt, pytest, torch
from torch.testing import assert_close

def function(x):
    return gt.resize(x, lambda_=3)

x = torch.arange(5.0, dtype=torch.float64, requires_grad=True)
assert [y.tolist() for y in function(x)] == [[0, 3, 6, 9, 12, 0], [0, 4, 16]]
assert gt.run("gpud.resize", torch.ones(2, 2), size=(3, 3)).shape == (3, 3)
assert torch.autograd.gradcheck(function, [x])
with pytest.raises(NotImplementedError, match="resize has no second derivative"):
    torch.autograd.grad(function(x)[1].sum(), x, create_graph=True)[0].sum().backward()
with pytest.raises(NotImplementedError, match="resize has no forward-mode derivative"):
    torch.func.jvp(function, (x,), (x,))
assert_close(torch.vmap(function)(torch.stack([2 * x, x]))[1][1], function(x)[1])

class Model(torch.nn.Module):
    def forward(self, x):
        return function(x)

torch.library.opcheck(torch.ops.gpud_packs.resize.default, (x.detach(),), {"lambda_": 3.0})
shapes = [{0: torch.export.Dim("length", min=2, max=99)}]
program = torch.export.export(Model(), (x,), dynamic_shapes=shapes)
compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
for length in (5, 8):
    x = torch.randn(length, dtype=torch.float64, requires_grad=True)
    assert_close(program.module()(x), function(x))
    assert torch.autograd.gradcheck(compiled, [x], fast_mode=True, check_undefined_grad=False)
"""


def test_a_pack_with_two_outputs_and_the_name_of_a_built_in(start_daemon, tmp_path):
    daemon = start_daemon(GPUD_PACK_PATH=BUILD / "tests/two-outputs")
    (script := tmp_path / "script.py").write_text(SCRIPT)
    variables = {"PYTHONPATH": BUILD / "python", "GPUD_SOCKET": daemon.socket, "GPUD_ON": None}
    output_of(sys.executable, script, **variables)


def test_a_pack_never_gets_the_gradient_of_a_built_in():
    """In that library no name is reserved, and the pack has a gelu but no gelu_grad."""
    unreserved = BUILD / "tests/unreserved"
    code = f"""
import ctypes; ctypes.CDLL({str(unreserved / "libgpud-client.so.0")!r})
import gpud.torch as gt, pytest, torch
x = torch.tensor([50.0], requires_grad=True)
assert [torch.autograd.grad(gt.run(op, x), x)[0] for op in ("negate", "gpud.gelu")] == [-1, 1]
with pytest.raises(NotImplementedError, match="gelu has no gradient"):
    gt.gelu(x).backward()
"""
    variables = {"PYTHONPATH": BUILD / "python", "GPUD_PACK_PATH": unreserved / "packs"}
    output_of(sys.executable, "-c", code, **variables)
