# Made by tests/python/write_stubs.py; do not edit.
from collections.abc import Sequence
from typing import Literal

from numpy.typing import DTypeLike

from ._types import Array, Input, Out, Place

def adjust_hsv_in_yiq(
    image: Input,
    *,
    delta_hue: float | None = 0.0,
    scale_saturation: float | None = 1.0,
    scale_value: float | None = 1.0,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Changes the hue, saturation and value of RGB pixels."""

def connected_components(
    images: Input, *, out: Out = None, on: Place = None, timeout: float | None = None
) -> Array:
    """Labels the 4-connected regions of equal pixels that are not zero."""

def correlation_cost(
    input_a: Input,
    input_b: Input,
    *,
    kernel_size: int,
    max_displacement: int,
    stride_1: int,
    stride_2: int,
    pad: int,
    data_format: Literal["channels_last", "channels_first"] | None = "channels_last",
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The cost volume of two feature maps, for optical flow."""

def correlation_cost_grad(
    input_a: Input,
    input_b: Input,
    grad_output: Input,
    *,
    kernel_size: int,
    max_displacement: int,
    stride_1: int,
    stride_2: int,
    pad: int,
    data_format: Literal["channels_last", "channels_first"] | None = "channels_last",
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> tuple[Array, Array]:
    """The gradients of correlation_cost for both inputs."""

def embedding_bag(
    indices: Input,
    params: Input,
    weights: Input | None = None,
    *,
    combiner: Literal["sum", "mean"] | None = "sum",
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Weighted sums or means of rows of a table."""

def embedding_bag_grad(
    indices: Input,
    params: Input,
    weights: Input,
    grads: Input,
    *,
    combiner: Literal["sum", "mean"] | None = "sum",
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> tuple[Array, Array]:
    """The gradients of embedding_bag with respect to params and weights."""

def euclidean_distance_transform(
    images: Input,
    *,
    dtype: DTypeLike | None = "float32",
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The exact distance from each pixel to the nearest zero of its plane."""

def fft(
    x: Input,
    *,
    rank: int | None = 1,
    fft_direction: Literal["forward", "backward"] | None = "forward",
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The unscaled discrete Fourier transform."""

def gather_tree(
    step_ids: Input,
    parent_ids: Input,
    max_sequence_lengths: Input,
    *,
    end_token: int,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Rebuilds the beams of a beam search from each step's tokens and parents."""

def gelu(
    x: Input,
    *,
    approximate: bool | None = True,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The Gaussian error linear unit, x P(x)."""

def gelu_grad(
    gradients: Input,
    x: Input,
    *,
    approximate: bool | None = True,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The gradient of gelu with respect to x."""

def interp(
    source: Input,
    points: Input,
    *,
    tol: float | None = 1e-06,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Interpolates a periodic grid at scattered points."""

def nufft(
    source: Input,
    points: Input,
    *,
    tol: float | None = 1e-06,
    grid_shape: Sequence[int] | Array | None = None,
    transform_type: Literal["type_2", "type_1"] | None = "type_2",
    fft_direction: Literal["forward", "backward"] | None = "forward",
    points_range: Literal["extended", "strict", "infinite"] | None = "extended",
    check_points_range: bool | None = False,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The Fourier transform between a grid and scattered points."""

def nufft_grad(
    source: Input,
    points: Input,
    grad_target: Input,
    *,
    tol: float | None = 1e-06,
    grid_shape: Sequence[int] | Array | None = None,
    transform_type: Literal["type_2", "type_1"] | None = "type_2",
    fft_direction: Literal["forward", "backward"] | None = "forward",
    points_range: Literal["extended", "strict", "infinite"] | None = "extended",
    check_points_range: bool | None = False,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> tuple[Array, Array]:
    """The gradients of nufft with respect to source and points."""

def nufft_type3(
    source: Input,
    points: Input,
    frequencies: Input,
    *,
    tol: float | None = 1e-06,
    fft_direction: Literal["forward", "backward"] | None = "forward",
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The Fourier transform from scattered points to scattered frequencies."""

def projective_transform(
    images: Input,
    transforms: Input,
    *,
    interpolation: Literal["nearest", "bilinear"] | None = "nearest",
    fill_mode: Literal["constant", "reflect", "wrap", "nearest"] | None = "constant",
    output_shape: Sequence[int] | Array | None = None,
    fill_value: float | None = 0.0,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Warps images by a map from output to input pixels."""

def resampler(
    data: Input, warp: Input, *, out: Out = None, on: Place = None, timeout: float | None = None
) -> Array:
    """Bilinear samples of images at given points."""

def resampler_grad(
    data: Input,
    warp: Input,
    grad_output: Input,
    *,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> tuple[Array, Array]:
    """The gradients of resampler with respect to data and warp."""

def skip_gram(
    input_tensor: Input,
    *,
    min_skips: int | None = 1,
    max_skips: int | None = 5,
    start: int | None = 0,
    limit: int | None = -1,
    emit_self_as_target: bool | None = False,
    seed: int | None = 0,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> tuple[Array, Array]:
    """Pairs each token with those in a random window around it."""

def spread(
    source: Input,
    points: Input,
    *,
    tol: float | None = 1e-06,
    grid_shape: Sequence[int] | Array,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Spreads values at scattered points on a periodic grid."""
