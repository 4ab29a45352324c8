"""Forward mode, second derivatives and Jacobians: each is right, or refused by name."""

import gpud.tensorflow as tfa
import numpy as np
import pytest
import tensorflow as tf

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


# Each has its inputs, and the step for finite differences that suits its precision.
FUNCTIONS = {
    "hsv": (tfa.image.adjust_hsv_in_yiq, [IMAGE, *np.float64([0.3, 0.7, 1.4])], 1e-5),
    "flow": (tfa.image.dense_image_warp, [IMAGE, FLOW], 1e-5),
    "resampler": (tfa.image.resampler, [IMAGE, 7 * FLOW - 2.5], 1e-5),
    "cost": (cost, [IMAGE, IMAGE[:, ::-1]], 1e-2),
    "weighted bag": (lambda *x: bag("sum", *x), [IMAGE[0, ..., 0], FLOW[0, 0, :2]], 1e-5),
    "mean bag": (lambda x: bag("mean", x), [IMAGE[0, ..., 0]], 1e-5),
    "nufft": (nufft, [IMAGE[0, 0, :, 0], POINTS], 1e-5),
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


@pytest.mark.parametrize("name", ["hsv", "weighted bag", "nufft"])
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
        ("interp", lambda x: tfa.interp(np.ones(16, complex), x * POINTS)),
        ("spread", lambda x: tfa.spread(np.ones(3, complex), x * POINTS, [16])),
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


@pytest.mark.parametrize("name", ["interp", "spread"])
def test_forward_mode_from_outside_a_function_refuses_points(name):
    source = tf.constant(np.ones(16 if name == "interp" else 3, complex))
    rest = [] if name == "interp" else [[16]]
    traced = tf.function(lambda x, y: getattr(tfa, name)(x, y, *rest), autograph=False)
    points = tf.constant(POINTS)
    found = forward_mode(lambda x: traced(x, points), [source], [2 * source])
    np.testing.assert_allclose(found, 2 * traced(source, points))
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name}_has_no_derivative_for"):
        forward_mode(lambda y: traced(source, y), [points], [points])


def test_a_gradient_that_interp_lacks_is_never_zero():
    grid, points = tf.constant(np.ones(16, complex)), tf.constant(POINTS)

    def gradients(function, watched):
        with tf.GradientTape() as tape:
            tape.watch(watched)
            output = function(grid, points)
        return tape.gradient(output, watched)

    with pytest.raises(NotImplementedError, match="interp has no gradient for input 2"):
        gradients(tfa.interp, points)
    traced = tf.function(tfa.interp)
    assert np.isnan(gradients(traced, points)).all()
    np.testing.assert_allclose(gradients(traced, grid), gradients(tfa.interp, grid))


def test_a_persistent_tape_takes_nested_functions():
    image, inner = tf.constant(IMAGE), tf.function(tfa.image.resampler)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(image)
        outputs = tf.function(lambda x: inner(x, FLOW))(image), tfa.image.resampler(image, FLOW)
    np.testing.assert_allclose(*(tape.gradient(output, image) for output in outputs))
