"""The requests that the report measures.

Each has the size of the benchmarks, and a smaller one that is quick to simulate. The smaller one
has fewer images, rows or points, of the same kind, so that the figures per byte stay alike. An
operator without a request here is measured on its first example.
"""

import re
import zlib
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from support import examples
from support.programs import ROOT

OPERATORS = re.findall(r"^OP\((\w+)\)", (ROOT / "kernels/operators.def").read_text(), re.M)


@dataclass
class Request:
    op: str
    inputs: list
    attrs: dict = field(default_factory=dict)
    unread: int = 0  # Bytes of the inputs on which no output depends.
    is_planned: bool = False  # Measured on its second run, which finds the points sorted.


class Source:
    """Seeded data, and the choice between the two sizes."""

    def __init__(self, name, is_full):
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.is_full = is_full

    def size(self, full, small):
        return full if self.is_full else small

    def values(self, shape, dtype="float32"):
        if np.dtype(dtype).kind == "c":
            return self.values((*shape, 2), np.finfo(dtype).dtype).view(dtype)[..., 0]
        if dtype == "uint8":
            return self.rng.integers(0, 256, shape, dtype)
        return (4 * self.rng.random(shape, np.float32) - 2).astype(dtype, copy=False)

    def smooth(self, shape, scale):
        """Unit-variance noise, blurred over about `scale` pixels along the last two axes."""
        squares = np.fft.fftfreq(shape[-2])[:, None] ** 2 + np.fft.rfftfreq(shape[-1]) ** 2
        spectrum = np.fft.rfft2(self.values(shape)) * np.exp(-2 * (np.pi * scale) ** 2 * squares)
        blurred = np.fft.irfft2(spectrum, shape[-2:])
        return blurred / blurred.std()

    def mask(self, shape, density):
        """Blobs, or independent pixels of which the fraction `density` is 1."""
        ones = self.rng.random(shape) < density if density else self.smooth(shape, 12) > 0
        return ones.astype(np.uint8)


def untouched_bytes(images, x, y, taps):
    """The pixels of [N, H, W, C] images that lie in no taps x taps square from (x, y) on."""
    count, height, width = images.shape[:3]
    touched = np.zeros((count, height + 2, width + 2), bool)
    image = np.arange(count)[:, None, None]
    for down, across in np.ndindex(taps, taps):
        rows = np.floor(y + down + 1).clip(0, height + 1).astype(int)
        touched[image, rows, np.floor(x + across + 1).clip(0, width + 1).astype(int)] = True
    return int((~touched[:, 1:-1, 1:-1]).sum()) * images[0, 0, 0].nbytes


def gelu(s, dtype, approximate, op="gelu"):
    shape = s.size((8, 128, 3072), (1, 32, 3072))
    inputs = [s.values(shape, dtype) for _ in range(1 if op == "gelu" else 2)]
    return Request(op, inputs, {"approximate": approximate})


def hsv(s, dtype, height, width):
    image = s.values((s.size(height, 48), width, 3), dtype)
    return Request("adjust_hsv_in_yiq", [image], {"delta_hue": 0.4, "scale_saturation": 1.2})


def projective(s, dtype, interpolation, channels, shape):
    """A turn of 12 degrees about the centre."""
    count, height, width = s.size(shape, (1, min(shape[1], 288), min(shape[2], 512)))
    images = s.values((count, height, width, channels), dtype)
    cos, sin = np.cos(np.radians(12)), np.sin(np.radians(12))
    left, top = (width - cos * width + sin * height) / 2, (height - sin * width - cos * height) / 2
    y, x = np.mgrid[:height, :width]
    taps, shift = (2, 0) if interpolation == "bilinear" else (1, 0.5)
    u, v = cos * x - sin * y + left + shift, sin * x + cos * y + top + shift
    return Request(
        "projective_transform",
        [images, np.float32([cos, -sin, left, sin, cos, top, 0, 0])],
        {"interpolation": interpolation},
        count * untouched_bytes(images[:1], u, v, taps),
    )


def resampler(s, op, dtype, channels, shape):
    """Warps by a smooth flow of about four pixels."""
    count, (height, width) = s.size(shape[0], 1), shape[1:]
    flow = 4 * np.moveaxis(s.smooth((count, 2, height, width), 10), 1, -1)
    warp = (np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + flow).astype(dtype)
    data = s.values((count, height, width, channels), dtype)
    inputs = [data, np.ascontiguousarray(warp)] + [data] * (op == "resampler_grad")
    x, y = np.moveaxis(warp.astype(float), -1, 0)
    return Request(op, inputs, unread=untouched_bytes(data, x, y, 2))


def embedding(s, op, dtype, has_hot_rows):
    bags, length, width = s.size(8192, 512), 32, 64
    rows = bags * 625 // 64 if has_hot_rows else bags * length
    picks = (rows * s.rng.random(bags * length) ** 3).astype(int) if has_hot_rows else slice(None)
    indices = s.rng.permutation(rows)[picks].reshape(bags, length)
    inputs = [indices, s.values((rows, width), dtype), s.values((bags, length), dtype)]
    inputs += [s.values((bags, width), dtype)] * (op == "embedding_bag_grad")
    return Request(op, inputs, unread=(rows - np.unique(indices).size) * inputs[1][0].nbytes)


def distance(s, density):
    return Request("euclidean_distance_transform", [s.mask((s.size(1024, 256), 1024), density)])


def components(s, density):
    return Request("connected_components", [s.mask((s.size(1080, 128), 1920), density)])


def masks(s, op, side=3, **attrs):
    volume = s.mask((s.size(256, 8), 256, 256), None)
    if op == "distance_transform":
        return Request(op, [volume[: s.size(64, 4)]])
    squares = sum(i**2 for i in np.ix_(*[np.arange(side) - side // 2] * 3))
    return Request(op, [volume, squares <= (side // 2) ** 2], attrs)


def mask_holes(s):
    return masks(s, "binary_morphology", operation="fill_holes")


def interpolate(s, dtype, order, is_affine):
    """A patch turned by 25 degrees. A label's coordinates are listed, as after an elastic bend."""
    shape, cos, sin = np.array([s.size(128, 8), 128, 128]), np.cos(0.44), np.sin(0.44)
    linear = np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
    offset = (shape - 1) / 2 - linear @ (shape - 1) / 2 + 0.25
    attrs = {"label": True} if order == "label" else {"order": order}
    x = s.values(shape) if dtype == "float32" else s.mask(shape, None)
    points = np.tensordot(linear, np.indices(shape), 1) + offset[:, None, None, None]
    taps = attrs.get("order", 1) + 1
    unread = untouched_bytes(x[..., None], *(points[:0:-1] + 1 - taps / 2), taps)
    if is_affine:
        matrix = np.column_stack([linear, offset])
        return Request("interpolate", [x, matrix], attrs | {"shape": shape.tolist()}, unread)
    return Request("interpolate", [x, points.astype("float32")], attrs, unread)


def spline_filter(s):
    volume = s.values(s.size((128, 128, 128), (56, 56, 64)))
    return Request("spline_filter", [volume], {"dtype": "float32"})


def correlation(s, op, layout="channels_last"):
    """The third level of PWC-Net's pyramid."""
    shapes = [(s.size(4, 1), 48, 56, depth) for depth in (64, 64, 81)]
    if layout == "channels_first":
        shapes = [(n, c, h, w) for n, h, w, c in shapes]
    attrs = {"kernel_size": 1, "max_displacement": 4, "stride_1": 1, "stride_2": 1, "pad": 4}
    inputs = [s.values(shape) for shape in shapes[: 2 + op.endswith("grad")]]
    return Request(op, inputs, {**attrs, "data_format": layout})


def separable_filter(s, kind, dtype, size):
    x = s.values(s.size((128, 128, 128), (16, 32, 128)), dtype)
    weights = [np.hanning(size + 2)[1:-1] * 2 / (size + 1)] if kind == "correlate" else []
    return Request("separable_filter", [x, *weights], {"kind": kind, "sizes": size})


def footprint_filter(s):
    ball = sum(i**2 for i in np.ogrid[-2:3, -2:3, -2:3]) <= 4
    return Request("footprint_filter", [s.values(s.size((128, 128, 128), (16, 16, 128))), ball])


def gather_tree(s):
    steps, batch, width = 256, s.size(256, 64), 8
    ids, parents = (s.rng.integers(0, top, (steps, batch, width), "int32") for top in (1000, width))
    lengths = s.rng.integers(steps // 2, steps + 1, batch, "int32")
    unread = 2 * 4 * width * int((steps - lengths).sum())
    return Request("gather_tree", [ids, parents, lengths], {"end_token": 2}, unread)


def skip_gram(s, min_skips):
    tokens = s.rng.integers(0, 50_000, s.size(250_000, 16_000), "int32")
    return Request("skip_gram", [tokens], {"min_skips": min_skips, "max_skips": 5})


def fft(s, dtype, rank, full, small):
    return Request("fft", [s.values(s.size(full, small), dtype)], {"rank": rank})


def dft(s, dtype, kind, axes, full, small):
    direction = "backward" if kind == "c2r" else "forward"
    attrs = {"axes": axes, "kind": kind, "fft_direction": direction}
    return Request("dft", [s.values(s.size(full, small), dtype)], attrs)


# The dtype, tolerance and coils, then the grid and the number of points at each size.
SCANS = {
    "1d_c128": ("complex128", 1e-9, 1, ((100_000,), 500_000), ((4000,), 20_000)),
    "2d_c64": ("complex64", 1e-4, 1, ((256, 256), 250_000), ((48, 48), 8800)),
    "2d_radial_c64": ("complex64", 1e-4, 8, ((256, 256), 102_400), ((48, 48), 3552)),
    "3d_c128": ("complex128", 1e-6, 1, ((48, 48, 48), 100_000), ((12, 12, 12), 1560)),
}


def nufft(s, op, scan, spreads, is_planned=True):
    """Several coils share golden-angle spokes, and one has uniform points."""
    dtype, tol, coils, *sizes = SCANS[scan]
    grid, count = s.size(*sizes)
    points = s.rng.uniform(-np.pi, np.pi, (count, len(grid)))
    if coils > 1:
        spoke, sample = np.divmod(np.arange(count), 2 * grid[0])
        z = np.pi * (sample / grid[0] - 1) * np.exp(0.5j * np.pi * (5**0.5 - 1) * spoke)
        points = np.column_stack([z.real, z.imag])
    source, target = [s.values((coils, *grid), dtype), s.values((coils, count), dtype)][
        :: -1 if spreads else 1
    ]
    inputs = [source, points.astype(np.finfo(dtype).dtype)] + [target] * (op == "nufft_grad")
    attrs = {"tol": tol, **({"grid_shape": grid} if spreads else {})}
    if op.startswith("nufft"):
        attrs["transform_type"] = "type_1" if spreads else "type_2"
    return Request(op, inputs, attrs, is_planned=is_planned)


def nufft_type3(s):
    count, reach = s.size((250_000, 128), (8800, 24))
    points, frequencies = s.values((count, 2)) * np.pi / 2, s.values((count, 2)) * reach / 2
    inputs = [s.values((count,), "complex64"), points, frequencies]
    return Request("nufft_type3", inputs, {"tol": 1e-4}, is_planned=True)


def sense(s, op, **attrs):
    """A radial scan with 12 coils, and its density weights."""
    side, coils, spokes = s.size((256, 12, 200), (64, 4, 50))
    spoke, sample = np.divmod(np.arange(2 * side * spokes), 2 * side)
    z = np.pi * (sample / side - 1) * np.exp(0.5j * np.pi * (5**0.5 - 1) * spoke)
    source = s.values((coils, len(z)) if op == "sense_solve" else (side, side), "complex64")
    points, weights = np.float32(np.column_stack([z.real, z.imag])), np.float32(abs(z) / len(z))
    inputs = [source, points, s.values((coils, side, side), "complex64"), weights]
    return Request(op, inputs, {"tol": 1e-4, **attrs}, is_planned=True)


def fused(s, program, dtype, shapes, *others):
    """The first input has the full or the small shape. Each None in `others` is one like it."""
    inputs = [
        s.values(s.size(*shapes), dtype) if x is None else np.asarray(x) for x in (None, *others)
    ]
    return Request("fused", inputs, {"program": program})


VOLUME = (128, 128, 128), (32, 128, 128)
COILS = (12, 256, 256), (12, 64, 256)
MATRIX = (4096, 4096), (256, 1024)
TWO, CHANNELS = np.float32(2), np.float32([124, 116, 104])

# The first rows are the steps of the benchmarks' `fuse` jobs.
FUSED = {
    "range": ("x: min(x), max(x)", "float32", VOLUME),
    "gamma": ("x, a, b: ((x - a) / (b - a)) ** 0.8 * (b - a) + a", "float32", VOLUME, -TWO, TWO),
    "moments": ("x: mean(x), std(x)", "float32", VOLUME),
    "z_score": ("x, mu, sigma: (x - mu) / sigma", "float32", VOLUME, -TWO, TWO),
    "combine_coils": ("m, x: sum(conj(m) * x, 0)", "complex64", COILS, None),
    "shrink": (
        "x, step: y = x - 0.5 * step; y * maximum(1 - 0.3 / (abs(y) + 1e-9), 0)",
        "complex64",
        COILS,
        None,
    ),
    "to_planes": (
        "x, mu, scale: transpose((x - mu) * scale, (0, 3, 1, 2))",
        "uint8",
        ((32, 224, 224, 3), (2, 224, 224, 3)),
        CHANNELS,
        CHANNELS,
    ),
    "axpy_f64": ("x, y, a: a * x + y", "float64", VOLUME, None, 0.5),
    "transpose": ("x: transpose(x)", "float32", MATRIX),
    "stencil": (
        "x: p = pad(x, 1, mode=edge);"
        "p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * x",
        "float32",
        MATRIX,
    ),
    "row_sums": ("x: sum(x, 1)", "float32", ((4096, 4096), (64, 4096))),
    "column_sums": ("x: sum(x, 0)", "float32", ((4096, 4096), (4096, 64))),
    "noise": ("x, seed: x + normal(seed, x.shape, float32)", "float32", VOLUME, 7),
}


# Each builder, and then its arguments.
def zoom(s, order, classes):
    depth, side = s.size(80, 5), s.size(80, 40) if classes else 80
    attrs = {"shape": [depth * 8 // 5, side * 8 // 5, 128], "axis": 1, "order": order}
    attrs |= {"mode": "nearest", "grid_mode": True, "argmax": [0] if classes else []}
    return Request("zoom", [s.values((classes or 1, depth, side, 80))], attrs)


def resize(s):
    images = s.values((s.size(32, 1), s.size(375, 150), 500, 3), "uint8")
    return Request("resize", [images], {"size": [s.size(224, 90), 224]})


WORKLOADS = {
    "gelu_tanh_f32": (gelu, "float32", True),
    "gelu_exact_f16": (gelu, "float16", False),
    "gelu_exact_f64": (gelu, "float64", False),
    "gelu_grad_tanh_f32": (gelu, "float32", True, "gelu_grad"),
    "hsv_u8": (hsv, "uint8", 2160, 3840),
    "hsv_f32": (hsv, "float32", 1080, 1920),
    "projective_nearest_u8": (projective, "uint8", "nearest", 3, (1, 1080, 1920)),
    "projective_bilinear_u8": (projective, "uint8", "bilinear", 3, (1, 1080, 1920)),
    "projective_bilinear_f32": (projective, "float32", "bilinear", 3, (32, 224, 224)),
    "projective_bilinear_u8_grey": (projective, "uint8", "bilinear", 1, (1, 1080, 1920)),
    "resampler_f32": (resampler, "resampler", "float32", 32, (4, 128, 160)),
    "resampler_f32_rgb": (resampler, "resampler", "float32", 3, (8, 256, 320)),
    "resampler_grad_f32": (resampler, "resampler_grad", "float32", 32, (4, 128, 160)),
    "embedding_bag_f32": (embedding, "embedding_bag", "float32", True),
    "embedding_bag_f16_distinct": (embedding, "embedding_bag", "float16", False),
    "embedding_bag_grad_f32": (embedding, "embedding_bag_grad", "float32", True),
    "distance_blobs": (distance, None),
    "distance_sparse": (distance, 0.9999),
    "components_blobs": (components, None),
    "components_noise": (components, 0.59),
    "distance_transform_blobs": (masks, "distance_transform"),
    "label_regions_blobs": (masks, "label_regions"),
    "binary_morphology_ball": (masks, "binary_morphology", 7),
    "binary_morphology_holes": (mask_holes,),
    "interpolate_affine_linear": (interpolate, "float32", 1, True),
    "interpolate_affine_cubic": (interpolate, "float32", 3, True),
    "interpolate_listed_nearest": (interpolate, "uint8", 0, False),
    "interpolate_listed_label": (interpolate, "uint8", "label", False),
    "spline_filter_f32": (spline_filter,),
    "correlation": (correlation, "correlation_cost"),
    "correlation_planar": (correlation, "correlation_cost", "channels_first"),
    "correlation_grad": (correlation, "correlation_cost_grad"),
    "filter_gaussian_f32": (separable_filter, "correlate", "float32", 9),
    "filter_gaussian_u8": (separable_filter, "correlate", "uint8", 9),
    "filter_maximum_f32": (separable_filter, "maximum", "float32", 5),
    "filter_footprint_f32": (footprint_filter,),
    "gather_tree": (gather_tree,),
    "skip_gram_fixed": (skip_gram, 5),
    "skip_gram_random": (skip_gram, 1),
    "fft_1d_c64": (fft, "complex64", 1, (1024, 1024), (32, 1024)),
    "fft_1d_long_c128": (fft, "complex128", 1, (16, 65536), (1, 65536)),
    "fft_1d_prime_c64": (fft, "complex64", 1, (1024, 1009), (16, 1009)),
    "fft_2d_c64": (fft, "complex64", 2, (16, 320, 320), (1, 320, 320)),
    "dft_r2c_2d_f32": (dft, "float32", "r2c", (1, 2), (32, 512, 512), (1, 512, 512)),
    "dft_c2r_columns_c128": (dft, "complex128", "c2r", (0,), (257, 8192), (257, 256)),
    **{
        f"nufft_{scan}_type{kind}": (nufft, "nufft", scan, kind == 1, scan != "2d_c64")
        for scan in SCANS
        for kind in (1, 2)
    },
    "nufft_grad_2d_c64": (nufft, "nufft_grad", "2d_c64", False),
    "nufft_type3_2d_c64": (nufft_type3,),
    "interp_2d_c64": (nufft, "interp", "2d_c64", False),
    "spread_2d_c64": (nufft, "spread", "2d_c64", True),
    "zoom_linear_f32": (zoom, 1, 0),
    "zoom_cubic_f32": (zoom, 3, 0),
    "zoom_argmax_f32": (zoom, 1, 20),
    "resize_u8": (resize,),
    "sense_normal_2d_c64": (partial(sense, mode="normal"), "sense"),
    "sense_solve_2d_c64": (partial(sense, iterations=3), "sense_solve"),
    **{f"fused_{name}": (fused, *arguments) for name, arguments in FUSED.items()},
}


def build(name, is_full):
    builder, *arguments = WORKLOADS[name]
    return builder(Source(name, is_full), *arguments)


def example(s, op):
    return Request(op, *examples.arguments(op, examples.forms(op, s.size(16 << 20, 256 << 10))[0]))


# These have no budget, and are named like their operator.
FROM_EXAMPLES = sorted(set(OPERATORS) - {build(name, is_full=False).op for name in WORKLOADS})
WORKLOADS |= {op: (example, op) for op in FROM_EXAMPLES}
