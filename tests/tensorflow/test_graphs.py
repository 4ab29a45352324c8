"""Graphs, tf.data, gradients and errors, beyond what the originals' answers show."""

import gc
import pickle

import gpud
import gpud.tensorflow as tfa
import numpy as np
import pytest
import tensorflow as tf
from gpud.tensorflow import _bridge

RANDOM = np.random.default_rng(0)
IMAGES = tf.constant(RANDOM.random((4, 6, 8, 3), np.float32))


def graph(function, *shapes, dtype=tf.float32):
    specs = [tf.TensorSpec(shape, dtype) for shape in shapes]
    return tf.function(function).get_concrete_function(*specs)


def test_gpud_itself_takes_bfloat16_tensors():
    x = tf.cast(IMAGES, tf.bfloat16)
    got = tf.convert_to_tensor(gpud.gelu(x))
    assert got.dtype == tf.bfloat16
    want = gpud.gelu(tf.cast(x, tf.float32))
    np.testing.assert_allclose(tf.cast(got, tf.float32), want, rtol=2**-8)


def test_warps_truncate_integers_as_addons_does():
    pixels = np.uint8([[0, 3, 0]])
    assert tfa.image.translate(pixels, [0.1, 0], "bilinear").numpy().tolist() == [[0, 2, 0]]
    assert gpud.image.translate(pixels, [0.1, 0], "bilinear").tolist() == [[0, 3, 0]]


def test_partly_known_shapes_stay_so():
    def outputs(x):
        grid = tf.cast(x[..., 0], tf.complex64)
        return [
            tfa.image.rotate(x, 0.3),
            tfa.image.transform(x, tf.zeros(8), output_shape=[5, tf.shape(x)[2]]),
            tfa.image.resampler(x, x[:, 0, :, :2]),
            tfa.image.dense_image_warp(x, x[..., :2]),
            tfa.layers.CorrelationCost(1, 1, 2, 1, 0, "channels_last")([x, x]),
            tfa.nufft(grid, x[0, :, 0, :2]),
            tfa.nufft(grid[..., 0], x[..., 0, :2], [4, tf.shape(x)[2]], "type_1"),
        ]

    function = graph(outputs, [None, 6, None, 3])
    assert [x.shape.as_list() for x in function.structured_outputs] == [
        [None, 6, None, 3],
        [None, 5, None, 3],
        [None, None, 3],
        [None, 6, None, 3],
        [None, 2, None, 9],
        [None, 6],
        [None, 4, None],
    ]
    for actual, expected in zip(function(IMAGES), outputs(IMAGES), strict=True):
        # dense_image_warp blends in stock ops in a graph, and those round differently.
        np.testing.assert_allclose(actual, expected, 0, 3e-7 if actual.shape == IMAGES.shape else 0)


def test_gradients_through_branches_and_loops_from_a_tape_outside():
    def steps(x):
        for i in tf.range(3):
            x = tfa.image.rotate(x, 0.2, "bilinear") if i == 1 else x
            x = tfa.image.dense_image_warp(x, x[..., :2])
        return x

    def gradient(function):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(IMAGES)
            output = function(IMAGES)
        gc.collect()  # TensorFlow holds Python functions only weakly.
        return tape.gradient(output, IMAGES)

    np.testing.assert_allclose(gradient(tf.function(steps)), gradient(steps), atol=1e-5)


def test_a_parallel_map_draws_afresh_for_each_element_and_epoch():
    def augment(image):
        words = tfa.text.skip_gram_sample(tf.strings.as_string(tf.range(50)))[1]
        return tfa.image.rotate(image, 0.5), tfa.image.random_hsv_in_yiq(IMAGES[0], 1.0), words

    dataset = tf.data.Dataset.from_tensor_slices(IMAGES).map(augment, num_parallel_calls=4)
    assert [x.shape.as_list() for x in dataset.element_spec] == [[6, 8, 3], [6, 8, 3], [None]]
    turned, coloured, words = zip(*dataset, *dataset, strict=True)
    np.testing.assert_array_equal(turned, 2 * list(gpud.image.rotate(IMAGES.numpy(), 0.5)))
    assert len({x.numpy().tobytes() for x in coloured}) == 8
    assert len({tuple(x.numpy()) for x in words}) == 8


def test_windows_cover_their_range():
    tokens, _ = tfa.text.skip_gram_sample(tf.range(1000), 1, 3)
    assert set(np.bincount(tokens)[3:-3]) == {2, 4, 6}


def test_components_of_strings():
    """Addons takes these too, but crashes."""
    labels = tfa.image.connected_components([["b", "", "a"], ["b", "a", "a"]])
    np.testing.assert_array_equal(labels, [[1, 0, 2], [1, 2, 2]])


def test_ranges_may_be_tensors():
    function = graph(lambda x, top: tfa.image.random_hsv_in_yiq(x, 0, 1, 1, 2, top), None, [])
    ratio = function(IMAGES, tf.constant(3.0)).numpy().sum() / IMAGES.numpy().sum()
    assert 1.999 < ratio < 3.001


GRID, POINTS = RANDOM.random((15, 17)) * (1 + 2j), RANDOM.uniform(-3, 3, (2, 3, 2))
SMOOTH = {
    "hsv": (tfa.image.adjust_hsv_in_yiq, [RANDOM.random((1, 2, 3)), *np.float64([0.3, 0.7, 1.4])]),
    "odd nufft": (lambda s, p: tfa.nufft(s, p, tol=1e-12), [GRID[:3, :2], POINTS]),
    "interp": (lambda s: tfa.interp(s, POINTS[..., :1]), [GRID[0]]),
    "spread": (lambda s: tfa.spread(s, POINTS[..., :1], [16]), [GRID[0, :3]]),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_gradients_that_the_originals_lack_or_get_wrong(name):
    function, arrays = SMOOTH[name]
    tensors = list(map(tf.constant, arrays))
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        output = function(*tensors)
    weights = RANDOM.random(output.shape) * (1 - 1j if output.dtype.is_complex else 1)
    for index, gradient in enumerate(tape.gradient(output, tensors, tf.constant(weights))):
        step = 1e-6 * RANDOM.random(gradient.shape) * (2 + 1j if gradient.dtype.is_complex else 1)
        ahead, behind = (
            function(*arrays[:index], arrays[index] + x, *arrays[index + 1 :])
            for x in (step, -step)
        )
        change = np.vdot(weights, ahead - behind).real / 2
        assert np.vdot(gradient, step).real == pytest.approx(change, rel=1e-5)


def test_nudft_agrees_with_nufft_for_odd_lengths():
    np.testing.assert_allclose(tfa.nudft(GRID, POINTS), tfa.nufft(GRID, POINTS, tol=1e-12), 1e-8)


def test_no_gradient_is_computed_for_points_that_are_not_watched():
    source = tf.Variable(GRID)
    with tf.GradientTape() as tape:
        target = tfa.nufft(source, POINTS)
    before = sum(gpud.totals().values())
    tape.gradient(target, source)
    assert sum(gpud.totals().values()) == before + 1


def test_empty_batches():
    none = IMAGES[:0]
    with tf.GradientTape() as tape:
        tape.watch(none)
        output = tfa.image.shear_x(tfa.image.rotate(none, 1.0), 0.1, [1, 2, 3])
        output = tfa.image.dense_image_warp(tfa.image.adjust_hsv_in_yiq(output, 1), none[..., :2])
    assert output.shape == tape.gradient(output, none).shape == none.shape


def test_an_eager_call_copies_nothing(monkeypatch):
    addresses, run = [], gpud.run

    def operate(op, array):
        output = run(op, array)
        addresses.extend([array.ctypes.data, output.ctypes.data])
        return output

    monkeypatch.setattr(_bridge._gpud, "run", operate)
    output = _bridge.run("gelu", [IMAGES], IMAGES.dtype, IMAGES.shape)
    assert addresses == [np.asarray(x).ctypes.data for x in (IMAGES, output)]


def test_refusals_are_readable():
    layer, indices = tfa.layers.EmbeddingBag(3, 2), tf.constant([[1, 77]])
    with pytest.raises(gpud.InvalidError, match=r"embedding_bag: .*77") as caught:
        layer(indices)
    assert isinstance(caught.value, tf.errors.InvalidArgumentError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"InvalidError: embedding_bag: .*77"):
        tf.function(layer)(indices)


@pytest.mark.parametrize("kind", [getattr(gpud, x) for x in gpud.__all__ if x.endswith("Error")])
def test_each_error_keeps_its_class_and_words(kind, monkeypatch):
    def fail(*_):
        raise kind("the reason")

    monkeypatch.setattr(_bridge._gpud, "run", fail)
    with pytest.raises(kind, match=r"^the reason$") as caught:
        tfa.image.connected_components(IMAGES[0])
    assert isinstance(caught.value, tf.errors.OpError)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: tfa.image.rotate(x[None], 1.0),
        lambda x: tfa.image.rotate(x, [1.0, 2.0]),
        lambda x: tfa.image.rotate(x, 1.0, fill_mode="mirror"),
        lambda x: tfa.image.translate(x, x[0, 0, 0]),
        lambda x: tfa.image.shear_x(x, 1.0, [1, 2]),
        lambda x: tfa.image.dense_image_warp(x, x),
        lambda x: tfa.image.adjust_hsv_in_yiq(x[..., :2]),
        lambda x: tfa.image.random_hsv_in_yiq(x, -1),
        lambda x: tfa.image.resampler(x[0], x),
        lambda x: tfa.nufft(tf.cast(x, tf.complex64), x[0], [4, 4, 4], "type_1"),
    ],
)
def test_wrong_static_shapes_are_found_when_tracing(mistake):
    with pytest.raises(
        ValueError, match=r"(rotate|translate|shear_x|warp|hsv_in_yiq|resampler|nufft): "
    ):
        graph(mistake, IMAGES.shape)
