"""Conversions between PyTorch's tensors and NumPy's arrays."""

from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import torch

from .. import _bfloat16, _convert
from .._errors import InvalidError
from .._memory import is_immutable
from .._types import Array

Tensor: TypeAlias = Any  # PyTorch is optional, so the type checker does not know it.


def to_array(op: str, index: int, value: Any) -> Array:
    """An input of any kind, over the same memory if possible."""
    if isinstance(value, torch.Tensor):
        if not value.is_cpu:
            raise InvalidError(
                f"{op}: input {index + 1} is on {value.device}; gpud takes CPU tensors only, so "
                "call .cpu() first"
            )
        try:
            if value.dtype == torch.bfloat16:
                bits = value.detach().resolve_neg().view(torch.int16)
                return np.asarray(bits.numpy().view(_bfloat16.dtype()))
            return np.asarray(value.numpy(force=True))
        except (TypeError, RuntimeError) as error:
            message = f"{op}: input {index + 1} is not an array that gpud can use: {error}"
            raise InvalidError(message) from error
    return _convert.input_array(op, index, value)


def to_tensor(array: Array) -> Tensor:
    array = np.asarray(array)  # It may be a stand-in of gpud.function.
    if array.dtype.kind == "V":
        return to_tensor(array.view(np.int16)).view(torch.bfloat16)
    tensor = torch.from_numpy(array)
    # NumPy gives an array without elements other strides than the fake kernels promise.
    return tensor if array.size else tensor.new_empty(array.shape)


def snapshot(op: str, index: int, value: Any) -> Tensor:
    """A tensor that keeps the present values of an input that is no tensor.

    PyTorch cannot tell whether an array has changed before the backward pass, so it is copied. A
    gpud.constant cannot change, and must keep its address for gpud to recognise it.
    """
    array = _convert.input_array(op, index, value)
    if not (_convert.is_dense(array) and is_immutable(array)):
        return to_tensor(np.array(array, array.dtype.newbyteorder("="), order="C"))
    # PyTorch warns of read-only arrays. Nothing writes to this one.
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    alias = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return to_tensor(alias.view(array.dtype))


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    return _bfloat16.dtype() if dtype == torch.bfloat16 else np.dtype(dtype_name(dtype))


def torch_dtype(dtype: np.dtype[Any]) -> Any:
    return torch.bfloat16 if _bfloat16.is_bfloat16(dtype) else getattr(torch, dtype.name)


def widened(tensor: Tensor) -> Tensor:
    """Floats of 16 bits as float32, and all else as it is."""
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor
