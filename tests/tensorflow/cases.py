"""Calls that gpud.tensorflow and the originals must answer alike. This runs under both."""

import itertools
from collections import namedtuple

import numpy as np
import tensorflow as tf

# call(library, *tensors) is differentiated for the tensors at the positions in `watched`.
Case = namedtuple("Case", "call arrays watched tolerance order", defaults=[(), 2e-5, 1])


def warps(random):
    def pixels(shape, dtype="f4"):
        return random.uniform(0, 1 if dtype[0] == "f" else 255, shape).astype(dtype)

    def maps(*batch):
        spread = np.array([0.2, 0.2, 1, 0.2, 0.2, 1, 0.01, 0.01])
        return np.float32([1, 0, 0, 0, 1, 0, 0, 0] + spread * random.uniform(-1, 1, (*batch, 8)))

    # TensorFlow's wrap is wrong across the seam, so it is left to the operator's own tests.
    for mode in itertools.product(["nearest", "BILINEAR"], ["constant", "reflect", "nearest"]):
        yield (
            "transform {} {}".format(*mode),
            Case(
                lambda tfa, x, t, fill, mode=mode: tfa.image.transform(
                    x, t, *mode, fill_value=fill
                ),
                [pixels((2, 5, 7, 2)), maps(2), np.float32(0.25)],
                [0],
            ),
        )
    for shape in [(5, 7), (5, 7, 3), (2, 5, 7, 1)]:
        yield (
            f"transform resizes {len(shape)}-D",
            Case(
                lambda tfa, x, t, size: tfa.image.transform(x, t, "bilinear", "constant", size),
                [pixels(shape), maps(), np.int32([6, 4])],
                [0],
                order=2,
            ),
        )
        yield (
            f"rotate {len(shape)}-D",
            Case(
                lambda tfa, x, a: tfa.image.rotate(x, a, "bilinear", "constant", None, 0.5),
                [pixels(shape), np.float32(random.uniform(-3, 3, shape[:1] if shape[3:] else ()))],
                [0],
            ),
        )
        yield (
            f"distance {len(shape)}-D",
            Case(
                lambda tfa, x: tfa.image.euclidean_dist_transform(x, tf.float64),
                [np.uint8(random.permutation(np.arange(np.prod(shape)) % 3).reshape(shape))],
            ),
        )
    for dtype in ["u1", "i4", "i8", "f2", "f8"]:
        yield (
            f"transform {dtype}",
            Case(
                lambda tfa, x: tfa.image.transform(
                    x, [1, 0, 1, 0, 1, -2, 0, 0], output_shape=[3, 8]
                ),
                [pixels((5, 7, 2), dtype)],
            ),
        )
    yield (
        "rotate by quarters, with ties",
        Case(
            lambda tfa, x: tfa.image.rotate(x, [0, np.pi / 2, np.pi, -np.pi / 2, np.pi / 4]),
            [pixels((5, 4, 7, 1), "u1")],
        ),
    )
    yield (
        "translate",
        Case(
            lambda tfa, x, moves: tfa.image.translate(x, moves, "bilinear", "reflect"),
            [pixels((2, 5, 7, 2), "f8"), np.float32(random.uniform(-3, 3, (2, 2)))],
            [0],
        ),
    )
    yield (
        "translate by a list",
        Case(
            lambda tfa, x, dx: tfa.image.translate(x, [dx, -1], fill_value=7),
            [pixels((5, 7), "i4"), np.float32(2)],
        ),
    )
    for name in ["shear_x", "shear_y"]:
        yield (
            name,
            Case(
                lambda tfa, *x, name=name: getattr(tfa.image, name)(*x),
                [pixels((5, 7, 3)), np.float32(random.uniform(0.3, 1)), pixels(3)],
                [0, 2],
            ),
        )
        yield (
            f"{name} of bytes",
            Case(
                lambda tfa, x, name=name: getattr(tfa.image, name)(x, -0.4, 128),
                [pixels((5, 7, 3), "u1")],
            ),
        )


def images(random):
    def normal(*shape, dtype="f4"):
        return random.standard_normal(shape).astype(dtype)

    for dtype in ["bool", "i1", "u1", "u2", "i4", "f2", "f8", tf.bfloat16.as_numpy_dtype]:
        yield (
            f"components {np.dtype(dtype)}",
            Case(
                lambda tfa, x: tfa.image.connected_components(x),
                [random.randint(-1, 2, (2, 5, 6)).astype(dtype)],
            ),
        )
    for dtype, top, tolerance in [("f4", 1, 2e-5), ("u1", 255, 1 / 128), ("u2", 2e4, 1e-3)]:
        yield (
            f"hsv {dtype}",
            Case(
                lambda tfa, *x: tfa.image.adjust_hsv_in_yiq(*x),
                [
                    (top * random.uniform(0.4, 0.7, (2, 3, 4, 3))).astype(dtype),
                    *np.float32(random.uniform(0.5, 1.2, 3)),
                ],
                tolerance=tolerance,
            ),
        )
    for dtype, points in [("f4", (3, 4)), ("f8", ())]:
        yield (
            f"resampler {dtype}",
            Case(
                lambda tfa, *x: tfa.image.resampler(*x),
                [normal(2, 4, 5, 3, dtype=dtype), 2 + 2 * normal(2, *points, 2, dtype=dtype)],
                [0, 1],
            ),
        )
    flows = {
        "far past the edges": 4 * normal(2, 4, 5, 2),
        "of whole pixels": np.round(2 * normal(2, 4, 5, 2)),
        "of zeros": np.zeros((2, 4, 5, 2), "f4"),
        "in double": normal(2, 4, 5, 2, dtype="f8"),
        "that broadcasts": normal(2, 1, 1, 2),
    }
    for name, flow in flows.items():
        yield (
            f"flow {name}",
            Case(
                lambda tfa, *x: tfa.image.dense_image_warp(*x),
                [normal(2, 4, 5, 3), flow],
                [0, 1],
                order=2 if name in ("of whole pixels", "in double") else 1,
            ),
        )


def layers(random):
    def normal(*shape):
        return np.float32(random.standard_normal(shape))

    x = np.append(3 * normal(9), np.float32([-0.5, 0, 0.5]))
    for name, extra in [
        *((name, ()) for name in ["gelu", "mish", "lisht", "tanhshrink"]),
        *itertools.product(["hardshrink", "softshrink"], [(), (-1, 2)]),
        ("gelu", (False,)),
    ]:
        yield (
            f"{name}{extra}",
            Case(
                lambda tfa, x, name=name, extra=extra: getattr(tfa.activations, name)(x, *extra),
                [x],
                [0],
            ),
        )
    yield "GELU", Case(lambda tfa, x: tfa.layers.GELU()(x), [x], [0])
    # Addons misplaces patches when there is both a pad and a stride_1.
    for settings in [(1, 2, 1, 2, 2, "channels_last"), (3, 1, 2, 1, 0, "channels_first")]:
        yield (
            f"CorrelationCost {settings[-1]}",
            Case(
                lambda tfa, a, b, settings=settings: tfa.layers.CorrelationCost(*settings)([a, b]),
                [normal(1, 3, 7, 6), normal(1, 3, 7, 6)],
                [0, 1],
            ),
        )

    def bag(tfa, combiner, table, *inputs):
        layer = tfa.layers.EmbeddingBag(6, 4, combiner=combiner)
        layer.built = True
        layer.embeddings = table
        return layer(*inputs)

    indices = random.randint(0, 6, (3, 5))
    yield (
        "EmbeddingBag with weights",
        Case(lambda tfa, *x: bag(tfa, "sum", *x), [normal(6, 4), indices, normal(3, 5)], [0, 2]),
    )
    yield (
        "EmbeddingBag mean",
        Case(lambda tfa, *x: bag(tfa, "mean", *x), [normal(6, 4), np.int32(indices)], [0]),
    )


def text(random):
    yield (
        "gather_tree",
        Case(
            lambda tfa, *x: tfa.seq2seq.gather_tree(*x),
            [
                *(np.int32(random.randint(0, n, (5, 2, 3))) for n in (9, 3)),
                np.int32([4, 9]),
                np.int32(8),
            ],
        ),
    )
    words = random.choice([b"", b"the", b"caf\xc3\xa9", b"fox", b"rare"], 12)
    for tokens in [words, np.int16(random.randint(0, 99, 8)), random.randint(0, 99, 7), words[:0]]:
        yield (
            f"skip_gram {tokens.dtype.kind}{len(tokens)}",
            Case(
                lambda tfa, x, n, *rest: tfa.text.skip_gram_sample(x, n, n, *rest),
                [tokens, *np.int32([2, 1, 5]), np.bool_(len(tokens) == 8)],
            ),
        )
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["the", "fox", "rare"], [40, 8, 1]), -1
    )
    yield (
        "skip_gram with a vocabulary",
        Case(
            lambda tfa, x: tfa.text.skip_gram_sample(
                x, 1, 1, vocab_freq_table=table, vocab_min_count=2
            ),
            [words],
        ),
    )


def seeded(random):
    """These draw what the originals draw, given the same seeds."""
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["the", "fox"], [40, 8]), -1
    )
    yield (
        "seeded subsampling",
        Case(
            lambda tfa, x: tfa.text.skip_gram_sample(
                x, 1, 1, 0, -1, False, table, None, 0.05, 50, 7
            ),
            [random.choice([b"the", b"fox"], 20)],
        ),
    )
    yield (
        "seeded hsv",
        Case(
            lambda tfa, x: tfa.image.random_hsv_in_yiq(x, 0, 0.2, 0.9, 2, 2, seed=3),
            [np.float32(random.rand(3, 4, 3))],
        ),
    )


def fourier(random):
    def values(*shape, dtype="c8"):
        return (random.standard_normal(shape) + 1j * random.standard_normal(shape)).astype(dtype)

    def points(*shape, dtype="f4"):
        return random.uniform(-3, 3, shape).astype(dtype)

    # For odd lengths the original's nudft, and its gradient for the points, are off by half a cell.
    for name, grid, direction in [
        ("nufft", (8,), "forward"),
        ("nufft", (4, 6), "backward"),
        ("nufft", (2, 4, 6), "forward"),
        ("nudft", (4, 6), "backward"),
        ("nudft", (6,), "forward"),
    ]:
        title = f"{name} {len(grid)}-D {direction}"
        yield (
            f"{title} type 2",
            Case(
                lambda tfft, s, p, n=name, d=direction: getattr(tfft, n)(s, p, fft_direction=d),
                [values(2, 1, *grid), points(3, 5, len(grid))],
                [0, 1],
                tolerance=1e-4,
            ),
        )
        yield (
            f"{title} type 1",
            Case(
                lambda tfft, s, p, n=name, g=grid, d=direction: getattr(tfft, n)(
                    s, p, list(g), "type_1", d
                ),
                [values(5), points(2, 5, len(grid))],
                [0, 1],
                tolerance=1e-4,
            ),
        )
    yield (
        "nufft of odd lengths, given as a tensor",
        Case(
            lambda tfft, *x: tfft.nufft(*x, "type_1", tol=1e-9),
            [values(6, dtype="c16"), points(6, 2, dtype="f8"), np.int32([5, 7])],
            [0],
            tolerance=1e-7,
        ),
    )
    yield (
        "nufft twice differentiated",
        Case(
            lambda tfft, s, p: tfft.nufft(s, p, tol=1e-9),
            [values(4, 6, dtype="c16"), points(5, 2, dtype="f8")],
            [0, 1],
            tolerance=1e-7,
            order=2,
        ),
    )
    yield (
        "nufft with options",
        Case(
            lambda tfft, s, p: tfft.nufft(
                s, p, options=tfft.Options(max_batch_size=2, points_range=tfft.PointsRange.INFINITE)
            ),
            [values(3, 8), 4 * points(5, 1)],
            tolerance=1e-4,
        ),
    )
    yield (
        "interp",
        Case(
            lambda tfft, s, p: tfft.interp(s, p, 1e-4),
            [values(2, 12, 16), points(5, 2)],
            tolerance=1e-3,
        ),
    )
    yield (
        "spread",
        Case(
            lambda tfft, s, p: tfft.spread(s, p, [20]),
            [values(2, 5), points(2, 5, 1)],
            tolerance=1e-4,
        ),
    )


def stock(random):
    def pixels(shape, dtype="f4"):
        return random.uniform(0, 255, shape).astype(dtype)

    def calling(path, *arguments):
        module, name = path.split(".")
        return lambda tfa, *x: getattr(getattr(tfa, module), name)(*x, *arguments)

    def case(path, arrays, *arguments, watched=(), tolerance=2e-5):
        name = f"{path} {arrays[0].dtype} {arguments}"
        return name, Case(calling(path, *arguments), arrays, watched, tolerance)

    batch, plane = pixels((2, 5, 7, 2)), pixels((5, 7), "u1")
    for name in ("image.mean_filter2d", "image.median_filter2d"):
        yield case(name, [batch], (2, 3), "SYMMETRIC", watched=[0])
        yield case(name, [plane], 3, "CONSTANT", 9)
    yield case("image.mean_filter2d", [batch[0]], (3, 4), "CONSTANT", 9)
    yield case("image.gaussian_filter2d", [batch], (4, 3), (0.8, 2.0), watched=[0])
    yield case("image.gaussian_filter2d", [batch[0]], (3, 2), 1.5, "SYMMETRIC")
    yield case("image.gaussian_filter2d", [plane], 5)
    yield case("image.equalize", [pixels((2, 9, 9, 2), "u1") // 16], 16)
    yield case("image.sharpness", [pixels((5, 7, 3), "u1")], 1.7)
    yield case("image.blend", [plane, pixels((5, 7), "u1")], 0.3)
    yield case("image.cutout", [batch], (2, 4), [[0, 3], [3, 6]], 7, watched=[0])
    yield case("image.translate_xy", [pixels((5, 7, 3), "u1")], [2, -1], [1, 2, 3])

    points = random.uniform(-1, 7, (2, 6, 2))
    yield case("image.interpolate_bilinear", [batch, np.float32(points)], "xy", watched=[0, 1])
    spline = [points, random.normal(size=(2, 6, 3)), random.uniform(0, 6, (2, 4, 2))]
    yield case("image.interpolate_spline", spline, 2, 0.1, watched=[0, 1, 2])
    for order in (1, 4):
        yield case("image.interpolate_spline", spline, order)
    moved = [np.float64(batch), points + random.uniform(-1, 1, points.shape), points]
    yield case("image.sparse_image_warp", moved, 2, 0.1, 2)

    angles, moves = np.float32(points[0, :, 0]), np.float32(points[1])
    yield case("image.angles_to_projective_transforms", [angles], 5.0, 7.0, watched=[0])
    yield case("image.translations_to_projective_transforms", [moves])
    maps = np.float32(IDENTITY + 0.1 * random.normal(size=(3, 8)))
    yield "composing", Case(lambda tfa, t: tfa.image.compose_transforms([t[0], t[1:]]), [maps])

    logits = np.float32(random.normal(size=(2, 5, 3)))
    yield case("activations.sparsemax", [logits], 1, watched=[0])
    yield case("activations.snake", [logits], 0.7, watched=[0])
    yield case("activations.rrelu", [logits], 0.1, 0.4, False, watched=[0])


GROUPS = {"addons": [warps, images, layers, text, seeded, stock], "nufft": [fourier]}

BYTES, FLOATS = np.ones((4, 4, 3), "u1"), np.ones((1, 4, 4, 3), "f4")
INTS, GRID, POINTS = np.ones((2, 2), "i4"), np.ones(8, "c8"), np.ones((3, 1), "f4")
IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0]


def checking(tfft):
    options = tfft.Options(points_range=tfft.PointsRange.STRICT)
    options.debugging.check_points_range = True
    return options


MISTAKES = {
    "addons": {
        "transform of int16": lambda tfa: tfa.image.transform(np.int16(BYTES), IDENTITY),
        "transform of rank 1": lambda tfa: tfa.image.transform(BYTES[0, 0], IDENTITY),
        "transforms of rank 3": lambda tfa: tfa.image.transform(BYTES, [[IDENTITY]]),
        "seven coefficients": lambda tfa: tfa.image.transform(BYTES, IDENTITY[:7]),
        "too many transforms": lambda tfa: tfa.image.transform(BYTES, [IDENTITY] * 2),
        "three lengths": lambda tfa: tfa.image.transform(BYTES, IDENTITY, output_shape=[1, 2, 3]),
        "angles of rank 2": lambda tfa: tfa.image.rotate(BYTES, [[1.0]]),
        "a scalar translation": lambda tfa: tfa.image.translate(BYTES, 1.0),
        "distances of floats": lambda tfa: tfa.image.euclidean_dist_transform(FLOATS),
        "integer distances": lambda tfa: tfa.image.euclidean_dist_transform(BYTES, tf.int32),
        "components of rank 4": lambda tfa: tfa.image.connected_components(FLOATS),
        "an odd cutout": lambda tfa: tfa.image.cutout(FLOATS, 3),
        "three sides": lambda tfa: tfa.image.mean_filter2d(FLOATS, (3, 3, 3)),
        "an unknown padding": lambda tfa: tfa.image.median_filter2d(FLOATS, 3, "wrap"),
        "a negative sigma": lambda tfa: tfa.image.gaussian_filter2d(FLOATS, 3, -1.0),
        "two colours": lambda tfa: tfa.image.adjust_hsv_in_yiq(FLOATS[..., :2]),
        "a negative hue": lambda tfa: tfa.image.random_hsv_in_yiq(FLOATS, -1),
        "reversed saturations": lambda tfa: tfa.image.random_hsv_in_yiq(FLOATS, 0, 2, 1),
        "batches that differ": lambda tfa: tfa.image.resampler(FLOATS, np.float32(INTS)),
        "a flow of another size": lambda tfa: tfa.image.dense_image_warp(FLOATS, FLOATS),
        "a reversed band": lambda tfa: tfa.activations.softshrink(FLOATS, 1, -1),
        "an unknown format": lambda tfa: tfa.layers.CorrelationCost(1, 1, 1, 1, 1, "NHWC"),
        "one feature map": lambda tfa: tfa.layers.CorrelationCost(1, 1, 1, 1, 1, "channels_last")(
            tf.constant(FLOATS)
        ),
        "an empty table": lambda tfa: tfa.layers.EmbeddingBag(0, 4),
        "a weighted mean": lambda tfa: tfa.layers.EmbeddingBag(3, 4, combiner="mean")(
            tf.constant(INTS), tf.ones([2, 2])
        ),
        "a negative parent": lambda tfa: tfa.seq2seq.gather_tree(
            INTS[:, None], -INTS[:, None], [2], 9
        ),
        "reversed skips": lambda tfa: tfa.text.skip_gram_sample([1, 2], 3, 2),
        "a matrix of tokens": lambda tfa: tfa.text.skip_gram_sample(INTS),
        "a count without a table": lambda tfa: tfa.text.skip_gram_sample([1], vocab_min_count=1),
        "a dict for a table": lambda tfa: tfa.text.skip_gram_sample([1], vocab_freq_table={1: 1}),
    },
    "nufft": {
        "no grid": lambda tfft: tfft.nufft(GRID[:3], POINTS, transform_type="type_1"),
        "too many values": lambda tfft: tfft.nufft(GRID, POINTS, [4], "type_1"),
        "an unknown type": lambda tfft: tfft.nudft(GRID, POINTS, transform_type="type_3"),
        "a point out of range": lambda tfft: tfft.nufft(GRID, 4 * POINTS, options=checking(tfft)),
        "an unknown range": lambda tfft: tfft.Options(points_range=7),
        "an unknown option": lambda tfft: setattr(tfft.Options(), "points", 1),
    },
}

FUNCTIONS = {
    "addons": """
        activations.gelu activations.hardshrink activations.lisht activations.mish
        activations.softshrink activations.tanhshrink image.adjust_hsv_in_yiq
        image.connected_components image.dense_image_warp image.euclidean_dist_transform
        image.random_hsv_in_yiq image.resampler image.rotate image.shear_x image.shear_y
        image.transform image.translate layers.CorrelationCost.__init__ layers.CorrelationCost.call
        layers.EmbeddingBag.__init__ layers.EmbeddingBag.call layers.GELU.__init__ layers.GELU.call
        seq2seq.gather_tree text.skip_gram_sample
        activations.rrelu activations.snake activations.sparsemax
        image.angles_to_projective_transforms image.blend image.compose_transforms image.cutout
        image.equalize image.gaussian_filter2d image.interpolate_bilinear image.interpolate_spline
        image.mean_filter2d image.median_filter2d image.random_cutout image.sharpness
        image.sparse_image_warp image.translate_xy image.translations_to_projective_transforms
    """,
    "nufft": "interp nudft nufft spread",
}

LAYERS = {
    "GELU": (False,),
    "CorrelationCost": (1, 2, 1, 2, 2, "channels_last"),
    "EmbeddingBag": (6, 4),
}


def cases(original, seed):
    random = np.random.RandomState(seed)
    return {name: case for group in GROUPS[original] for name, case in group(random)}


def energy(tensors):
    """A loss that weighs each element differently, and whose gradient depends on the tensors."""
    total = 0
    for tensor in tensors:
        parts = [tf.math.real(tensor), tf.math.imag(tensor)] if tensor.dtype.is_complex else tensor
        flat = tf.cast(tf.reshape(parts, [-1]), tf.float64)
        total += tf.nn.l2_loss(flat - tf.sin(tf.cast(tf.range(tf.size(flat)), tf.float64)))
    return total


def evaluate(library, case, *tensors):
    """The outputs, then their gradients of each order."""
    watched = [tensors[index] for index in case.watched]

    def up_to(order):
        if order == 0:
            return [tf.nest.flatten(case.call(library, *tensors))]
        with tf.GradientTape() as tape:
            tape.watch(watched)
            found = up_to(order - 1)
            loss = energy(found[-1])
        return [*found, list(map(tf.convert_to_tensor, tape.gradient(loss, watched)))]

    return tf.nest.flatten(up_to(case.order if watched else 0))
