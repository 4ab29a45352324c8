"""Functions of masks, in which all that matters is which elements are not zero."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _convert, _gpud
from .._function import function
from .._types import Array, Place
from ._arguments import (
    AxesLike,
    Output,
    OutputLike,
    Shape,
    as_array,
    checked_axes,
    per_axis,
    small_array,
    unsupported,
)

_BOOL = np.dtype(bool)
# The operators' limits.
_MAX_STRUCTURE_AXES, _MAX_STRUCTURE_SIZE = 5, 1 << 22
_MAX_DISTANCE_AXES, _MAX_LABELLED = 8, 2**31 - 2


def generate_binary_structure(rank: int, connectivity: int) -> Array:
    """A structure of side 3, with the neighbours that differ on up to `connectivity` axes."""
    if rank < 1:
        return np.array(True)
    steps = sum(np.ix_(*[np.array([1, 0, 1])] * rank))
    return np.asarray(steps <= max(connectivity, 1))


def _mask(value: object, caller: str, name: str = "input") -> Array:
    """An array in a dtype that the operators take."""
    array = as_array(value, caller, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{caller}: {name} is {array.dtype}; complex types are not supported")
    return array if array.dtype.kind in "biu" or array.dtype.char in "efd" else array.astype(bool)


def _check_structure_size(structure: Array, caller: str) -> None:
    shape = structure.shape
    # Adjacent axes of length 1 count as one.
    axes = sum(length > 1 or shape[i - 1 : i] != (1,) for i, length in enumerate(shape))
    if axes > _MAX_STRUCTURE_AXES or structure.size > _MAX_STRUCTURE_SIZE:
        raise unsupported(caller, f"a structure of shape {shape}")


def _placed(
    caller: str, structure: ArrayLike | None, origin: Any, axes: AxesLike, rank: int
) -> tuple[Array, list[int]]:
    """The structure and its origin, on all axes of the input."""
    chosen = checked_axes(axes, rank, caller)
    if structure is None:
        taps = generate_binary_structure(len(chosen), 1)
    else:
        taps = as_array(structure, caller, "structure").astype(bool, copy=False)
    if taps.ndim != len(chosen):
        raise RuntimeError(
            f"{caller}: structure has {taps.ndim} axes; structure and input must have the same "
            f"dimensionality, which is {len(chosen)}"
        )
    if taps.size == 0:
        raise RuntimeError(f"{caller}: structure has shape {taps.shape}; it must not be empty")
    origins = [operator.index(o) for o in per_axis(origin, len(chosen), caller, "origin")]
    if len(chosen) < rank:
        # As in SciPy, the structure's axes are in the input's order, and origins follow `axes`.
        lengths = dict(zip(sorted(chosen), taps.shape, strict=True))
        offsets = dict(zip(chosen, origins, strict=True))
        # But there SciPy's dilation applies an even length's half step to the wrong axis.
        is_mixed_up = any((n - lengths[a]) % 2 for a, n in zip(chosen, taps.shape, strict=True))
        if is_mixed_up and caller != "binary_erosion":
            raise unsupported(caller, f"axes={axes} out of order with a structure {taps.shape}")
        taps = taps.reshape([lengths.get(axis, 1) for axis in range(rank)])
        origins = [offsets.get(axis, 0) for axis in range(rank)]
    if not all(0 <= n // 2 + o < n for n, o in zip(taps.shape, origins, strict=True)):
        raise unsupported(caller, f"origin={origin}, which lies outside the structure")
    _check_structure_size(taps, caller)
    return taps, origins


def _bool_output(output: OutputLike, shape: Shape, caller: str) -> Output:
    """SciPy's morphology ignores an `output` that is not an array."""
    if not isinstance(output, np.ndarray):
        return Output(None, _BOOL, shape, caller)
    if output.dtype.kind == "c":
        raise TypeError(f"{caller}: output is {output.dtype}; complex types are not supported")
    return Output(output, _BOOL, shape, caller)


def _morphology(
    caller: str,
    operations: tuple[str, ...],
    input: ArrayLike,
    structure: ArrayLike | None,
    iterations: int,
    mask: ArrayLike | None,
    output: OutputLike,
    border_value: int,
    origin: Any,
    axes: AxesLike,
    on: Place,
    timeout: float | None,
) -> Array:
    array = _mask(input, caller)
    taps, origins = _placed(caller, structure, origin, axes, array.ndim)
    inputs = [array, taps] if mask is None else [array, taps, _mask(mask, caller, "mask")]
    if mask is not None and inputs[-1].shape != array.shape:
        raise RuntimeError(
            f"{caller}: mask has shape {inputs[-1].shape} and input {array.shape}; mask and input "
            "must have equal sizes"
        )
    attrs: dict[str, Any] = {
        "iterations": operator.index(iterations),
        "border_value": bool(border_value),
        "origins": origins,
    }
    result = _bool_output(output, array.shape, caller)

    def run_all(state: Array, *others: Array) -> Array:
        for operation in operations:
            state = _gpud.run(
                "gpud.binary_morphology", state, *others, operation=operation, **attrs
            )
        return state

    if len(operations) > 1:
        return result.deliver(function(run_all, on=on, timeout=timeout)(*inputs))
    attrs.update(operation=operations[0], on=on, timeout=timeout)
    if result.dtype == _BOOL:
        return result.run("gpud.binary_morphology", *inputs, **attrs)
    return result.deliver(_gpud.run("gpud.binary_morphology", *inputs, **attrs))


def binary_erosion(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: ArrayLike | None = None,
    output: OutputLike = None,
    border_value: int = 0,
    origin: ArrayLike = 0,
    brute_force: bool = False,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Keeps the elements at which the whole structure lies on elements that are not zero.

    With `iterations` below 1 it is repeated until nothing changes. Only the elements where `mask`
    is not zero can change. `brute_force` chooses a method in SciPy, and has no effect on values.
    """
    arguments = (input, structure, iterations, mask, output, border_value, origin, axes)
    return _morphology("binary_erosion", ("erosion",), *arguments, on, timeout)


def binary_dilation(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: ArrayLike | None = None,
    output: OutputLike = None,
    border_value: int = 0,
    origin: ArrayLike = 0,
    brute_force: bool = False,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Stamps the structure on every element that is not zero.

    With `iterations` below 1 it is repeated until nothing changes. Only the elements where `mask`
    is not zero can change. `brute_force` chooses a method in SciPy, and has no effect on values.
    """
    arguments = (input, structure, iterations, mask, output, border_value, origin, axes)
    return _morphology("binary_dilation", ("dilation",), *arguments, on, timeout)


def binary_opening(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: OutputLike = None,
    origin: ArrayLike = 0,
    mask: ArrayLike | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Erodes and then dilates, in one request. It removes what the structure does not fit into."""
    arguments = (input, structure, iterations, mask, output, border_value, origin, axes)
    return _morphology("binary_opening", ("erosion", "dilation"), *arguments, on, timeout)


def binary_closing(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: OutputLike = None,
    origin: ArrayLike = 0,
    mask: ArrayLike | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Dilates and then erodes, in one request. It closes gaps that the structure is too big for."""
    arguments = (input, structure, iterations, mask, output, border_value, origin, axes)
    return _morphology("binary_closing", ("dilation", "erosion"), *arguments, on, timeout)


def binary_fill_holes(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    origin: ArrayLike = 0,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Any:
    """Sets the zeros that no path of zeros connects to the border.

    As in SciPy, it returns None if `output` is an array.
    """
    array = as_array(input, "binary_fill_holes")
    array = array != 0 if array.dtype.kind == "c" else array
    arguments = (array, structure, 1, None, output, 0, origin, axes)
    result = _morphology("binary_fill_holes", ("fill_holes",), *arguments, on, timeout)
    return None if isinstance(output, np.ndarray) else result


def _connectivity(structure: ArrayLike | None, shape: Shape) -> Array:
    """label's structure, with length 1 on the axes along which it connects nothing."""
    rank = len(shape)
    given = generate_binary_structure(rank, 1) if structure is None else structure
    taps = np.asarray(small_array(given, "label", "structure"), bool)
    if taps.ndim != rank:
        raise RuntimeError(
            f"label: structure has {taps.ndim} axes and input {rank}; they must have equal rank"
        )
    if taps.shape != (3,) * rank:
        raise ValueError(f"label: structure has shape {taps.shape}; each length must be 3")
    if 0 not in shape and taps.tobytes() != taps.tobytes()[::-1]:
        raise AssertionError("label: structure is not symmetric about its centre")
    for axis, length in enumerate(shape):
        if length == 1 or not np.count_nonzero(taps.take(0, axis)):
            taps = taps.take([1], axis)
    _check_structure_size(taps, "label")
    return taps


def _greatest_label(dtype: np.dtype[Any]) -> int:
    if dtype.kind == "f":
        return int(2 ** (np.finfo(dtype).nmant + 1))
    return 1 if dtype.kind == "b" else int(np.iinfo(dtype).max)


def label(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Any:
    """Numbers the connected regions of elements that are not zero, from 1 and in C order.

    Returns the labels and their count, or only the count if `output` is an array. Inside
    gpud.function the count is an array with no axes, so that nothing has to run yet.
    """
    array = _mask(input, "label")
    taps = _connectivity(structure, array.shape)
    if array.size > _MAX_LABELLED:
        raise unsupported("label", f"an input of {array.size} elements")
    is_given = isinstance(output, np.ndarray)
    if isinstance(output, np.ndarray) and output.shape != array.shape:
        raise ValueError(f"label: output has shape {output.shape}; it must be {array.shape}")
    target = output if is_given or output is None else np.dtype(output)
    result = Output(target, np.dtype(np.int32), array.shape, "label")
    labels, count = _gpud.run("gpud.label_regions", array, taps, on=on, timeout=timeout)
    if not _convert.is_stand_in(count):
        count = int(count)
    if output is not None and array.size > (most := _greatest_label(result.dtype)) and count > most:
        raise RuntimeError(
            f"label: there are {count} regions; insufficient bit-depth in output, {result.dtype}"
        )
    labels = result.deliver(labels)
    return count if is_given else (labels, count)


def _distance_output(given: object, dtype: type, shape: Shape, name: str) -> Output:
    caller = "distance_transform_edt"
    if not isinstance(given, np.ndarray):
        return Output(None, np.dtype(dtype), shape, caller)
    if given.shape != shape or given.dtype.type != dtype:
        raise RuntimeError(
            f"{caller}: {name} is {given.dtype} of shape {given.shape}; it must be "
            f"{np.dtype(dtype)} of shape {shape}"
        )
    return Output(given, np.dtype(dtype), shape, caller)


def _spacings(sampling: Any, axes: Shape) -> Array:
    """In the input's order of axes."""
    caller, count = "distance_transform_edt", len(axes)
    if _convert.is_stand_in(sampling) and sampling.shape == (count,) and axes == (*sorted(axes),):
        return as_array(sampling, caller, "sampling").astype(np.float64)
    pairs = sorted(
        zip(axes, map(float, per_axis(sampling, count, caller, "sampling")), strict=True)
    )
    if not all(1e-100 <= abs(spacing) <= 1e100 for _, spacing in pairs):
        raise unsupported(caller, f"sampling={sampling}; each size must be from 1e-100 to 1e100")
    return np.array([spacing for _, spacing in pairs])


def distance_transform_edt(
    input: ArrayLike,
    sampling: ArrayLike | None = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array | None = None,
    indices: Array | None = None,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Any:
    """The exact Euclidean distance from each element to the nearest zero, and that zero's index.

    `sampling` is the spacing of the elements along each axis. `axes`, which SciPy lacks, names the
    axes to measure along, so that the others can be batches or channels. The indices then have a
    row for each of those, in the input's order.
    """
    caller = "distance_transform_edt"
    if not return_distances and not return_indices:
        raise RuntimeError(
            f"{caller}: at least one of return_distances/return_indices must be True"
        )
    for name, given, is_wanted in [
        ("distances", distances, return_distances),
        ("indices", indices, return_indices),
    ]:
        if isinstance(given, np.ndarray) and not is_wanted:
            raise RuntimeError(f"{caller}: return_{name} must be True if {name} is supplied")
    array = as_array(input, caller)
    array = _mask(array != 0 if array.dtype.kind == "c" else array, caller)
    array = array if array.ndim else array.reshape(1)
    chosen = checked_axes(axes, array.ndim, caller)
    if not 1 <= len(chosen) <= _MAX_DISTANCE_AXES:
        raise unsupported(caller, f"distances along {len(chosen)} axes")
    inputs = [array] if sampling is None else [array, _spacings(sampling, chosen)]
    attrs: dict[str, Any] = {"axes": sorted(chosen), "on": on, "timeout": timeout}

    lengths = _distance_output(distances, np.float64, array.shape, "distances")
    if not return_indices:
        found = lengths.run("gpud.distance_transform", *inputs, **attrs)
        return found if lengths.array is None else None
    places = _distance_output(indices, np.int32, (len(chosen), *array.shape), "indices")
    found, nearest = _gpud.run("gpud.distance_transform", *inputs, return_indices=True, **attrs)
    wanted = [(lengths, found), (places, nearest)][0 if return_distances else 1 :]
    delivered = [(output.deliver(value), output.array is None) for output, value in wanted]
    results = tuple(value for value, is_new in delivered if is_new)
    return results if len(results) == 2 else results[0] if results else None
