"""The functions of gpud.torch, which take what gpud.run takes and call a registered operator.

torch.compile traces this file, so it keeps to the plain Python that the oldest PyTorch can follow.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch.autograd import forward_ad

from .. import _convert, _operators
from .._errors import InvalidError
from .._operators import _spelling
from .._types import Input, Place
from . import autograd, library, shapes
from .calls import Call
from .tensors import Tensor, snapshot

_Function = TypeVar("_Function", bound=Callable[..., Any])

_library = torch.library.Library("gpud", "FRAGMENT")
# The compiler would leave out a clone, and keep the array itself for the backward pass.
_library.define("_copy(Tensor x) -> Tensor")
_library.impl("_copy", lambda x: x.new_empty(x.shape).copy_(x), "CompositeExplicitAutograd")
torch.library.register_fake("gpud::_copy", lambda x: x.new_empty(x.shape), lib=_library)

_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
_PLAIN_VALUES = (bool, int, float, str)

# Each attribute's name in gpud, its name in PyTorch, and its type there.
_Attrs = tuple[tuple[str, str, str], ...]
_resolved: dict[str, tuple[library.Operator, _Attrs]] = {}
_hidden: dict[Callable[..., Any], Callable[..., Any]] = {}


def _resolve(op: str, on: Place) -> tuple[library.Operator, _Attrs]:
    if op not in _resolved:
        operator = library.resolve(op, on)
        attrs = operator.schema.attrs
        _resolved[op] = (
            operator,
            tuple((a.name, _spelling(a.name), library.attr_type(a)) for a in attrs),
        )
    return _resolved[op]


def _constant_result(function: _Function) -> _Function:
    """torch.compiler.assume_constant_result, without the slow import of the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@_constant_result
def _describe(op: str, on: Place) -> tuple[str, str, int, _Attrs, bool]:
    operator, attrs = _resolve(op, on)
    is_fitted = operator.builtin not in shapes.RULES
    return operator.namespace, operator.name, len(operator.schema.inputs), attrs, is_fitted


def _untraced(function: Callable[..., Any]) -> Any:
    """The function, hidden from torch.compile, which fails on the arrays beneath a gpud.constant.

    When the compiler gives up on a caller it still tries the callees, and the caller cannot tell.
    """
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(function)
    if "torch._dynamo" not in sys.modules:  # Then nothing compiles, and importing it is slow.
        return function
    if function not in _hidden:
        _hidden[function] = torch.compiler.disable(function)
    return _hidden[function]


def _plain_value(op: str, name: str, value: Any) -> Any:
    if isinstance(value, (*_PLAIN_VALUES, torch.SymInt, torch.SymFloat)) and not isinstance(
        value, np.generic
    ):
        return value
    if isinstance(value, torch.dtype):
        return str(value).split(".")[-1]
    if isinstance(value, (list, tuple)) and all([_has_type(n, "SymInt") for n in value]):
        return list(value)
    plain = _untraced(_convert.plain_value)(op, name, value)
    return list(plain) if isinstance(plain, tuple) else plain


def _has_type(value: Any, kind: str) -> bool:
    """Whether gpud takes a plain value for an attribute of PyTorch's type. PyTorch is laxer."""
    if isinstance(value, bool):
        return kind == "bool"
    if isinstance(value, (int, torch.SymInt)):
        return kind in ("SymInt", "float")
    if isinstance(value, (float, torch.SymFloat)):
        return kind == "float"
    if isinstance(value, list):
        return kind == "SymInt[]"
    return kind == "str" and isinstance(value, str)


def _plain_attrs(op: str, known: _Attrs, given: dict[str, Any]) -> dict[str, Any]:
    """Copies of the attributes, in the types and with the names that PyTorch knows."""
    attrs, count = {}, 0
    for name, spelling, kind in known:
        if name in given:
            count += 1
            if given[name] is not None:
                value = _plain_value(op, name, given[name])
                is_number = kind == "SymInt[]" and _has_type(value, "SymInt")
                attrs[spelling] = [value] if is_number else value
    if count < len(given):
        names = [name for name, _, _ in known]
        if "out" in given:
            raise InvalidError(
                f"{op}: gpud.torch takes no out; pass the tensors to gpud.run instead"
            )
        unknown = [name for name in given if name not in names]
        raise InvalidError(
            f'{op}: there is no attribute "{unknown[0]}"; it has {", ".join(names) or "none"}'
        )
    return attrs


def _refuse_attrs(op: str, inputs: list[Tensor], attrs: dict[str, Any]) -> None:
    """Raises gpud's error for an attribute of the wrong type, which PyTorch would not pass on."""
    _resolved[op][0].check(inputs, attrs)


def _as_tensor(op: str, index: int, value: Any) -> Tensor:
    if isinstance(value, torch.Tensor):
        return value
    if torch.compiler.is_dynamo_compiling() and type(value) is np.ndarray:
        return torch.ops.gpud._copy.default(torch.as_tensor(value))
    return _untraced(snapshot)(op, index, value)


def _is_watched(inputs: tuple[Any, ...]) -> bool:
    """Whether anything but autograd may want to see the call."""
    for x in inputs:
        if type(x) not in _PLAIN_TENSORS and isinstance(x, torch.Tensor):
            return True
    return bool(
        torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._is_any_autocast_enabled()
        or torch._C._is_tracing()
        or torch.autograd._profiler_enabled()
    )


def _is_differentiated(inputs: tuple[Any, ...]) -> bool:
    for x in inputs if torch.is_grad_enabled() else ():
        if type(x) in _PLAIN_TENSORS and x.requires_grad:
            return True
    return bool(forward_ad._current_level >= 0)


def _run_directly(
    op: str, inputs: tuple[Any, ...], on: Place, timeout: float | None, given: dict[str, Any]
) -> Any:
    """Does what the kernels would, without the trips through PyTorch's dispatcher."""
    if torch.compiler.is_dynamo_compiling():  # It has given up on run, and tries what run calls.
        return _untraced(_run_directly)(op, inputs, on, timeout, given)
    operator, known = _resolve(op, on)
    attrs = _plain_attrs(op, known, given) if given else {}
    if on is not None:
        attrs["on"] = on
    if timeout is not None:
        attrs["timeout"] = timeout
    if _is_differentiated(inputs):
        tensors = [_as_tensor(op, index, x) for index, x in enumerate(inputs)]
        call = Call(operator.overload, tensors, attrs)
        return autograd.record(operator.derivatives, call, operator.compute(tensors, attrs))
    return operator.compute(inputs, attrs)


def run(
    op: str,
    /,
    *tensors: Input | None,
    on: Place = None,
    timeout: float | None = None,
    **attrs: object,
) -> Any:
    """gpud.run for CPU tensors. Gradients are computed with the same `on` and `timeout`.

    An input may also be anything else that gpud.run takes, such as a gpud.constant.
    """
    while len(tensors) > 0 and tensors[-1] is None:
        tensors = tensors[:-1]
    if torch.compiler.is_dynamo_compiling() or _is_watched(tensors):
        namespace, name, most, known, is_fitted = _describe(op, on)
        if len(tensors) > most:
            raise InvalidError(f"{op}: got {len(tensors)} inputs; it takes at most {most}")
        inputs = [_as_tensor(op, index, x) for index, x in enumerate(tensors)]
        operator = getattr(getattr(torch.ops, namespace), name).default
        plain = _plain_attrs(op, known, attrs)
        for _, spelling, kind in known:
            if spelling in plain and not _has_type(plain[spelling], kind):
                _untraced(_refuse_attrs)(op, inputs, plain)
        if on is not None and not _has_type(on, "str"):
            _untraced(library.resolve)(op, on)
        if timeout is not None and not _has_type(timeout, "float"):
            timeout = _untraced(_convert.seconds)(timeout) or None
        outputs = operator(*inputs, **plain, on=on, timeout=timeout)
        if isinstance(outputs, torch.Tensor):
            outputs = [outputs]
        if is_fitted and torch.compiler.is_compiling():
            # The rest of the program uses the fitted lengths, and never looks at the real ones.
            for y in outputs:
                torch.ops.gpud._check_shape.default(y.detach(), list(y.shape), op)
    else:
        outputs = _run_directly(op, tensors, on, timeout, attrs)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


run.__module__ = "gpud.torch"


def find(op: str) -> Callable[..., Any] | None:
    """The operator's function, if there is such an operator."""
    model = _operators.find(op, run, run.__module__, ("on", "timeout"), "Tensor")
    if model is None:
        return None
    operator, known = _resolve(op, "auto")
    input_names = tuple(_spelling(operand.name) for operand in operator.schema.inputs)
    respelled = tuple((spelling, name) for name, spelling, _ in known if spelling != name)

    def function(*tensors: Any, **keywords: Any) -> Any:
        if len(keywords) == 0:
            return run(op, *tensors)
        inputs = list(tensors)
        for index, name in enumerate(input_names):
            if index >= len(tensors):
                inputs.append(keywords.pop(name, None))
            elif name in keywords:
                raise TypeError(f"{op}() got multiple values for argument {name!r}")
        for spelling, name in respelled:
            if spelling in keywords:
                keywords[name] = keywords.pop(spelling)
        return run(op, *inputs, **keywords)

    # torch.compile limits how often one piece of code is compiled, so each function gets its own.
    function.__code__ = function.__code__.replace(co_name=op)
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__signature__"):
        setattr(function, name, getattr(model, name))
    return function
