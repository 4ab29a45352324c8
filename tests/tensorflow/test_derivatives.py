"""Forward mode, second derivatives and Jacobians: each is right, or refused by name."""

import gpud.tensorflow as tfa
import numpy as np
import pytest
import tensorflow as tf
from gpud.tensorflow import _gridding

RANDOM = np.random.default_rng(0)
IMAGE, FLOW = RANDOM.random((1, 3, 4, 3)), RANDOM.uniform(0.2, 0.8, (1, 3, 4, 2))
POINTS = RANDOM.uniform(-3, 3, (3, 1))


def bag(combiner, table, *weights):
    layer = tfa.layers.EmbeddingBag(3, 4, combiner=combiner, dtype="float64")
    layer.built, layer.embeddings = True, table
    return layer(tf.constant([[0, 2], [2, 2]]), *weights)


def cost(a, b):
    layer = tfa.layers.CorrelationCost(1, 1, 1, 1, 1, "channels_last", dtype="float64")
    return layer([a, b])


def nufft(source, points):
    return tf.math.imag(tfa.nufft(tf.complex(source, source**2), points, tol=1e-13))


def interp(source, points):
    return tf.math.imag(tfa.interp(tf.complex(source, source**2), points, tol=1e-13))


def spread(source, points):
    return tf.math.imag(tfa.spread(tf.complex(source, source**2), points, [30], tol=1e-13))


# Each has its inputs, and the step for finite differences that suits its precision.
FUNCTIONS = {
    "hsv": (tfa.image.adjust_hsv_in_yiq, [IMAGE, *np.float64([0.3, 0.7, 1.4])], 1e-5),
    "flow": (tfa.image.dense_image_warp, [IMAGE, FLOW], 1e-5),
    "resampler": (tfa.image.resampler, [IMAGE, 7 * FLOW - 2.5], 1e-5),
    "cost": (cost, [IMAGE, IMAGE[:, ::-1]], 1e-2),
    "weighted bag": (lambda *x: bag("sum", *x), [IMAGE[0, ..., 0], FLOW[0, 0, :2]], 1e-5),
    "mean bag": (lambda x: bag("mean", x), [IMAGE[0, ..., 0]], 1e-5),
    "nufft": (nufft, [IMAGE[0, 0, :, 0], POINTS], 1e-5),
    "interp": (interp, [np.cos(np.arange(30.0)), POINTS], 1e-5),
    "spread": (spread, [IMAGE[0, :, 0, 0], POINTS], 1e-5),
}


def forward_mode(function, inputs, steps):
    with tf.autodiff.ForwardAccumulator(inputs, steps) as accumulator:
        output = function(*inputs)
    return accumulator.jvp(output)


def gradient_of(function):
    def gradient(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = tf.reduce_sum(function(*inputs) ** 2)
        return tf.concat([tf.reshape(x, [-1]) for x in tape.gradient(loss, inputs)], 0)

    return gradient


def case(name):
    """The function, its inputs, a step of each, and what checks a derivative along those."""
    function, arrays, size = FUNCTIONS[name]
    steps = [RANDOM.random(np.shape(x)) for x in arrays]

    def check(derivative, function):
        ahead, behind = (
            function(*(tf.constant(x + h * step) for x, step in zip(arrays, steps, strict=True)))
            for h in (size, -size)
        )
        expected = (ahead - behind) / (2 * size)
        np.testing.assert_allclose(derivative, expected, 0, size / 10 * np.max(np.abs(expected)))

    return function, list(map(tf.constant, arrays)), list(map(tf.constant, steps)), check


@pytest.mark.parametrize("name", FUNCTIONS)
def test_forward_mode(name):
    function, inputs, steps, check = case(name)
    check(forward_mode(function, inputs, steps), function)
    check(forward_mode(tf.function(function, autograph=False), inputs, steps), function)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_derivatives(name):
    function, inputs, steps, check = case(name)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        gradient = gradient_of(function)(*inputs)
    products = tape.gradient(gradient, inputs, tf.concat([tf.reshape(x, [-1]) for x in steps], 0))
    check(tf.concat([tf.reshape(x, [-1]) for x in products], 0), gradient_of(function))


@pytest.mark.parametrize("name", ["hsv", "weighted bag", "nufft", "interp"])
def test_jacobians(name):
    function, inputs, steps, check = case(name)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = function(*inputs)
    pairs = zip(tape.jacobian(output, inputs), steps, strict=True)
    check(sum(np.tensordot(jacobian, x, x.shape.rank) for jacobian, x in pairs), function)


@pytest.mark.parametrize("fill_mode", ["constant", "wrap"])
def test_forward_mode_of_a_warp_is_that_warp(fill_mode):
    def turn(x, fill_value=5):
        return tfa.image.rotate(x, 0.3, "bilinear", fill_mode, fill_value=fill_value)

    inputs, steps = [tf.constant(IMAGE)], [tf.constant(IMAGE**2)]
    for derivative in (
        forward_mode(turn, inputs, steps),
        forward_mode(tf.function(turn), inputs, steps),
        tf.function(forward_mode)(turn, inputs, steps),
    ):
        np.testing.assert_allclose(derivative, turn(steps[0], 0), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("rotate", lambda x: tfa.image.rotate(IMAGE, x, "bilinear")),
        ("translate", lambda x: tfa.image.translate(IMAGE, [1, 1], fill_value=x)),
    ],
)
def test_forward_mode_is_refused_by_name(name, function):
    one = [tf.constant(1.0, tf.float64)]
    with pytest.raises(NotImplementedError, match=f"gpud's {name} has"):
        forward_mode(function, one, one)


def warp_by(fill_mode):
    return lambda x, angle, fill: tfa.image.rotate(x, angle, "bilinear", fill_mode, fill_value=fill)


@pytest.mark.parametrize("fill_mode", ["constant", "wrap"])
def test_forward_mode_from_outside_a_function_refuses_a_warps_constants(fill_mode):
    inputs = [tf.constant(IMAGE), tf.constant(0.3), tf.constant(2.0)]
    traced = tf.function(warp_by(fill_mode), autograph=False)

    def along(index):
        def of_one(x):
            return traced(*inputs[:index], x, *inputs[index + 1 :])

        return forward_mode(of_one, [inputs[index]], [inputs[index]])

    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = traced(*inputs)
    assert tape.gradient(output, inputs[1:]) == [None, None]  # As in Addons.
    np.testing.assert_allclose(along(0), traced(*inputs[:2], tf.zeros([])), atol=1e-5)
    for index in (1, 2):
        with pytest.raises(tf.errors.InvalidArgumentError, match="only_for_their_images"):
            along(index)


def test_forward_mode_of_an_angle_is_nan_under_xla():
    compiled = tf.function(warp_by("constant"), jit_compile=True, autograph=False)
    angle = [tf.constant(0.3)]
    assert np.isnan(forward_mode(lambda x: compiled(IMAGE, x, 0), angle, angle)).all()


def saved_and_loaded(function, inputs, folder):
    model = tf.Module()
    specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in inputs]
    model.call = tf.function(function, specs, autograph=False)
    tf.saved_model.save(model, str(folder))
    return tf.saved_model.load(str(folder))


def gradients(function, inputs, **options):
    with tf.GradientTape(**options) as tape:
        tape.watch(inputs)
        loss = tf.reduce_sum(tf.abs(function(*inputs)) ** 2)
    return tape.gradient(loss, inputs)


@pytest.mark.parametrize("fill_mode", ["constant", "wrap"])
def test_a_loaded_warp_has_both_modes_for_its_images(fill_mode, tmp_path, monkeypatch):
    def turn(x):
        return tfa.image.rotate(x, 0.3, "bilinear", fill_mode)

    inputs, steps = [tf.constant(IMAGE)], [tf.constant(IMAGE**2)]
    warnings = []
    monkeypatch.setattr("absl.logging.warning", lambda text, *_: warnings.append(text))
    model = saved_and_loaded(turn, inputs, tmp_path)
    assert not [text for text in warnings if "custom gradients" in text]
    np.testing.assert_allclose(gradients(model.call, inputs), gradients(turn, inputs), atol=1e-5)
    np.testing.assert_allclose(forward_mode(model.call, inputs, steps), turn(*steps), atol=1e-5)


def test_a_loaded_warp_takes_its_transform_for_a_constant_as_addons_did(tmp_path):
    """TensorFlow finds forward mode by transposing the gradient, and a saved graph is the same in
    both modes. So where the gradient is None, no graph can keep the tangent from being 0."""

    def as_addons(x, transforms):
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=x,
            transforms=transforms,
            output_shape=[3, 4],
            fill_value=0,
            interpolation="BILINEAR",
        )

    def ours(x, transforms):
        return tfa.image.transform(x, transforms, "bilinear")

    inputs = [tf.constant(IMAGE), tf.constant([[1, 0, 0.3, 0, 1, 0.2, 0, 0]])]
    for function in (as_addons, ours):
        model = saved_and_loaded(function, inputs, tmp_path / function.__name__)
        assert gradients(model.call, inputs)[1] is None
        assert not np.any(forward_mode(model.call, inputs, [0 * inputs[0], inputs[1]]))


@pytest.mark.parametrize("name", ["interp", "spread"])
@pytest.mark.parametrize(
    ("batches", "lengths", "dtype", "tol", "width"),
    [
        (((), ()), [29], np.complex128, 2e-12, 13),
        (((2, 1), (3,)), [20, 23], np.complex128, 2e-9, 10),
        (((2,), ()), [16, 18, 17], np.complex128, 1e-6, 8),
        (((), (2,)), [14, 15], np.complex64, 1e-6, 7),
        (((), ()), [18], np.complex64, 1e-12, 9),
        (((), ()), [9], np.complex128, 2e-3, 4),
    ],
)
def test_the_gradient_of_gridding_points(name, batches, lengths, dtype, tol, width, monkeypatch):
    monkeypatch.setattr(_gridding, "_PAIRS_PER_STEP", 2000)
    random = np.random.default_rng(1)
    shape, rest = (lengths, []) if name == "interp" else ([5], [lengths])
    source = (random.normal(size=(*batches[0], *shape, 2)) @ [1, 1j]).astype(dtype)
    points = random.uniform(-9, 9, (*batches[1], 5, len(lengths))).astype(source.real.dtype)
    points[..., 0, :] = 0  # At the very end of the kernel, for some node.
    inputs = [tf.constant(source), tf.constant(points)]
    found = gradients(lambda *x: getattr(tfa, name)(*x, *rest, tol=tol), inputs)[1]

    def loss(index, step):
        moved = points.astype(np.float64)
        moved[index] += step
        output = getattr(tfa, name)(source.astype(complex), moved, *rest, tol=20 * 0.1**width)
        return np.sum(np.abs(output) ** 2)

    # The kernel jumps by its tolerance at its ends, so the differences stay on one side.
    h, expected = 2.0**-18, np.zeros(points.shape)
    for index in np.ndindex(points.shape):
        expected[index] = np.dot([-5, 8, -3], [loss(index, k * h) for k in (1, 2, 3)]) / (2 * h)
    # The operator's polynomials have degree width + 3 at most, whose square bounds how much their
    # error grows in a slope. The other terms are for rounding.
    limit = max((width + 3) ** 2 * 10 ** (1 - width), 1e-5 if dtype == np.complex64 else 1e-7)
    np.testing.assert_allclose(found, expected, 0, limit * np.abs(expected).max())


def test_gridding_points_have_that_gradient_in_graphs_and_loaded_models(tmp_path):
    def function(source, points):
        return tfa.interp(tfa.spread(source, points, [16, 17]), points / 2)

    source = RANDOM.normal(size=(2, 1, 5, 2)) @ [1, 1j]
    inputs = [tf.constant(source), tf.constant(RANDOM.uniform(-0.5, 0.5, (3, 5, 2)))]
    model = saved_and_loaded(function, inputs, tmp_path)
    of_any_rank = tf.function(function, [tf.TensorSpec(None, x.dtype) for x in inputs])
    for found in (
        gradients(of_any_rank, inputs),
        gradients(model.call, inputs),
        tf.function(gradients, autograph=False)(function, inputs),
    ):
        for actual, expected in zip(found, gradients(function, inputs), strict=True):
            np.testing.assert_allclose(actual, expected, 1e-9, 1e-12)
    assert gradients(function, [inputs[0][..., :0], inputs[1][:, :0]])[1].shape == (3, 0, 2)


def test_a_loaded_model_has_forward_mode_for_gridding_points(tmp_path):
    function, inputs, steps, check = case("interp")
    check(forward_mode(saved_and_loaded(function, inputs, tmp_path).call, inputs, steps), function)


def test_a_persistent_tape_takes_nested_functions():
    image, inner = tf.constant(IMAGE), tf.function(tfa.image.resampler)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(image)
        outputs = tf.function(lambda x: inner(x, FLOW))(image), tfa.image.resampler(image, FLOW)
    np.testing.assert_allclose(*(tape.gradient(output, image) for output in outputs))
