"""Usage: shipped.py save|load FOLDER. tests/deploy runs it with several releases of PyTorch."""

import importlib
import sys
from pathlib import Path

importlib.import_module("gpud")
assert not {"torch", "tensorflow"} & sys.modules.keys()
torch, gt = map(importlib.import_module, ("torch", "gpud.torch"))


class Model(torch.nn.Module):
    def forward(self, images, points):
        smooth = gt.separable_filter(gt.gelu(images), kind="mean", sizes=3, axes=(1, 2))
        return gt.nufft(gt.zoom(smooth, shape=(4, 5), axis=1), points, tol=1e-12).abs()


def inputs(batch):
    generator = torch.Generator().manual_seed(batch)
    shapes = (batch, 6, 7), (9, 2)
    return tuple(
        torch.rand(s, dtype=torch.float64, generator=generator).requires_grad_() for s in shapes
    )


def check(model):
    for given in map(inputs, (2, 3)):
        got, want = (
            (y := f(*given), torch.autograd.grad(y.sum(), given)) for f in (model, Model())
        )
        torch.testing.assert_close(got, want)


def save(path):
    model, (images, points) = Model(), inputs(2)
    assert torch.autograd.gradcheck(model, inputs(1), fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(model, inputs(1), fast_mode=True)
    mapped = torch.vmap(lambda image: model(image[None], points)[0])(images)
    torch.testing.assert_close(mapped, model(images, points))
    with torch.autocast("cpu"):
        assert gt.dft(torch.ones(2, dtype=torch.bfloat16)).dtype == torch.complex64
    torch.library.opcheck(torch.ops.gpud.gelu.default, (images,))
    check(torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True))
    shapes = {"images": {0: torch.export.Dim("batch", max=99)}, "points": None}
    torch.export.save(torch.export.export(model, (images, points), dynamic_shapes=shapes), path)


if __name__ == "__main__":
    saved = Path(sys.argv[2], "model.pt2")
    if sys.argv[1] == "save":
        save(saved)
    else:
        check(torch.export.load(saved).module())
