"""Times a tiny gpud.torch call beside a bare autograd.Function around the same NumPy call."""

# PyTorch is optional, so the checker takes its classes for Any.
# mypy: disable-error-code=misc

import argparse
import time
from collections.abc import Callable
from typing import Any

import gpud.torch
import torch


class Bare(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Any) -> Any:
        ctx.save_for_backward(x)
        return torch.from_numpy(gpud.gelu(x.detach().numpy()))

    @staticmethod
    def backward(ctx: Any, grad: Any) -> Any:
        (x,) = ctx.saved_tensors
        return torch.from_numpy(gpud.gelu_grad(grad.numpy(), x.detach().numpy()))


def seconds(use: Callable[[Any], Any], function: Any, calls: int = 100) -> float:
    """The thread's CPU time for one use of the function."""
    start = time.thread_time()
    for _ in range(calls):
        use(function)
    return (time.thread_time() - start) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="of 100 calls each (20)")
    rounds = parser.parse_args().rounds
    plain, grad, x = torch.randn(16), torch.randn(16), torch.randn(16, requires_grad=True)
    uses: dict[str, Callable[[Any], Any]] = {
        "without a gradient": lambda function: function(plain),
        "forward": lambda function: function(x),
        "forward and backward": lambda function: torch.autograd.grad(function(x), x, grad),
    }
    for name, use in uses.items():
        pairs = [(seconds(use, gpud.torch.gelu), seconds(use, Bare.apply)) for _ in range(rounds)]
        ours, bare = (1e6 * min(times) for times in zip(*pairs, strict=True))
        print(f"{name}: gpud.torch {ours:.1f} us, bare {bare:.1f} us, ratio {ours / bare:.2f}")


if __name__ == "__main__":
    main()
