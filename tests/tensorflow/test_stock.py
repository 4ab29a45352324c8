"""The functions that Addons built from stock ops: what the recorded answers cannot show."""

import gpud
import gpud.tensorflow as tfa
import keras
import numpy as np
import pytest
import tensorflow as tf

image, activations = tfa.image, tfa.activations
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.uniform(0, 255, (2, 6, 7, 3))
KNOTS = np.float32([[[1, 1], [4, 2], [2, 5]]])

SMOOTH = {
    "mean": lambda x: image.mean_filter2d(x, (2, 3), "constant", 7),
    "median": lambda x: image.median_filter2d(x, (2, 3), "symmetric"),
    "gaussian": lambda x: image.gaussian_filter2d(x, (4, 3), (x[0, 0, 0, 0] / 99, 0.7)),
    "cutout": lambda x: image.cutout(x, (2, 4), [[1, 2], [5, 6]], 9),
    "bilinear": lambda x: image.interpolate_bilinear(x, x[:, 0, :, :2] / 40),
    "spline": lambda x: image.interpolate_spline(x[:, 0, :, :2] / 99, x[:, 1], KNOTS, 2, 0.1),
    "sparse warp": lambda x: image.sparse_image_warp(
        x, KNOTS, KNOTS + tf.cast(x[:1, 0, :3, :2], tf.float32) / 512, 3, 0.5
    )[0],
    "snake": lambda x: activations.snake(x / 99, 0.3),
    "rrelu": lambda x: activations.rrelu(x - 99),
    "sparsemax": lambda x: activations.sparsemax(x / 256, 1),
}
FUNCTIONS = {
    **SMOOTH,
    "integer mean": lambda x: image.mean_filter2d(tf.cast(x, tf.uint8), (1, 7)),
    "integer median": lambda x: image.median_filter2d(tf.cast(x, tf.uint8), 2),
    "equalize": lambda x: image.equalize(x // 32, 8),
    "sharpness": lambda x: image.sharpness(x, x[0, 0, 0, 0] / 99),
    "random cutout": lambda x: image.random_cutout(x, (4, 8))[:, 2:4],
    "translate_xy": lambda x: image.translate_xy(x, [1, -2], [1, 2, 3]),
    "transforms": lambda x: image.compose_transforms(
        [
            image.angles_to_projective_transforms(x[:, 0, 0, 0] / 99, 6, 7),
            image.translations_to_projective_transforms(x[0, 0, 0, :2]),
        ]
    ),
}


def everything(x):
    return {name: function(x) for name, function in FUNCTIONS.items()}


def assert_as_eager(found, x):
    for name, expected in everything(x).items():
        np.testing.assert_allclose(found[name], expected, 1e-4, 1e-2, err_msg=name)


def test_a_saved_model_holds_no_custom_op(tmp_path):
    model, x = tf.Module(), tf.constant(IMAGES, tf.float32)
    model.call = tf.function(everything, [tf.TensorSpec([None, None, None, 3])], autograph=False)
    tf.saved_model.save(model, str(tmp_path))
    assert b"GpudRun" not in (tmp_path / "saved_model.pb").read_bytes()
    assert_as_eager(tf.saved_model.load(str(tmp_path)).call(x), x)


def test_xla_compiles_them():
    x = tf.constant(IMAGES, tf.float32)
    assert_as_eager(tf.function(everything, autograph=False, jit_compile=True)(x), x)


def test_a_dataset_filters_and_samples_on_gpud():
    x = tf.constant(IMAGES, tf.float32)
    before = sum(gpud.totals().values())
    (found,) = tf.data.Dataset.from_tensors(x).map(everything)
    assert sum(gpud.totals().values()) - before >= 5
    assert_as_eager(found, x)


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_in_both_modes_match_differences(name):
    function, x = SMOOTH[name], tf.constant(IMAGES)
    step = tf.constant(np.random.default_rng(1).normal(size=IMAGES.shape))
    size = 1e-2 if name == "sparse warp" else 1e-5  # Its knots are float32.
    expected = (function(x + size * step) - function(x - size * step)) / (2 * size)
    with tf.autodiff.ForwardAccumulator(x, step) as tangents:
        output = function(x)
    limit = 2 * size * np.abs(expected).max()
    np.testing.assert_allclose(tangents.jvp(output), expected, 0, limit)
    with tf.GradientTape() as tape:
        tape.watch(x)
        output = function(x)
    gradient = tf.convert_to_tensor(tape.gradient(output, x, output_gradients=expected))
    assert np.sum(gradient * step) == pytest.approx(np.sum(expected**2), 1e-2)


def test_bfloat16_stays_bfloat16():
    x = tf.cast(IMAGES, tf.bfloat16)
    kept = [name for name in FUNCTIONS if not name.startswith(("integer", "transforms"))]
    for name, function in {
        **{name: FUNCTIONS[name] for name in kept},
        "resampler": lambda x: image.resampler(x, KNOTS.repeat(2, 0) + 0.3),
        "colour": lambda x: image.adjust_hsv_in_yiq(x, 0.3),
    }.items():
        found, expected = function(x), function(tf.cast(x, tf.float32))
        assert found.dtype == tf.bfloat16, name
        limit = 0.05 * np.abs(expected).max()
        np.testing.assert_allclose(tf.cast(found, tf.float32), expected, 0, limit, err_msg=name)
    distances = image.euclidean_dist_transform(np.uint8([[0, 1, 1]]), tf.bfloat16)
    assert distances.dtype == tf.bfloat16 and distances.numpy().tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("dtype", [tf.float32, tf.uint8])
@pytest.mark.parametrize("padding", ["reflect", "symmetric", "constant"])
def test_filters_take_an_empty_batch(padding, dtype):
    def filtered(x):
        filters = (image.mean_filter2d, image.median_filter2d, image.gaussian_filter2d)
        return [function(x, (3, 2), padding=padding) for function in filters]

    none = tf.zeros([0, 6, 7, 3], dtype)
    traced = tf.function(filtered, [tf.TensorSpec([None, 6, 7, 3], dtype)], autograph=False)
    assert [x.shape for x in filtered(none) + traced(none)] == [none.shape] * 6
    for output in traced.get_concrete_function().structured_outputs:
        assert output.shape.as_list() == [None, 6, 7, 3]


def test_where_addons_overflowed_or_gave_nan():
    bright = np.full((3, 3), 200, "u1")
    np.testing.assert_array_equal(image.median_filter2d(bright, 2), bright)
    np.testing.assert_allclose(image.gaussian_filter2d(IMAGES, sigma=0), IMAGES)
    np.testing.assert_array_equal(image.cutout(IMAGES, 2, (-9, 99)), IMAGES)


def test_random_cutout_reaches_every_place_and_stays_inside():
    cut = tf.function(lambda: image.random_cutout(tf.ones([400, 5, 5, 1]), 2, seed=1))().numpy()
    assert (cut.sum((1, 2, 3)) == 21).all() and len(np.unique(cut, axis=0)) == 9


def test_rrelu_is_random_only_while_its_model_trains():
    inputs = keras.Input([50])
    x = -np.ones((1, 50), "f4")
    for output in (activations.rrelu(inputs), keras.layers.Activation(activations.rrelu)(inputs)):
        model = keras.Model(inputs, output)
        np.testing.assert_allclose(model(x), x * 11 / 48, 1e-6)
        slopes = -model(x, training=True).numpy()
        assert 1 / 8 <= slopes.min() < 0.2 < slopes.max() <= 1 / 3
    switched = tf.function(lambda training: activations.rrelu(x, training=training))
    assert [np.ptp(switched(tf.constant(flag))) > 0 for flag in (False, True)] == [False, True]


def test_they_take_symbolic_tensors_and_are_saved(tmp_path):
    inputs = keras.Input([6, 7, 3])
    x = image.cutout(image.gaussian_filter2d(inputs, (3, 5), (1.0, 2.0)), 2, (3, 3))
    warped, flow = image.sparse_image_warp(x, KNOTS, KNOTS + 0.5)
    model = keras.Model(inputs, [activations.sparsemax(warped / 99), flow])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for found, expected in zip(loaded(IMAGES), model(IMAGES), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("combiner", ["sum", "mean"])
def test_ragged_bags_match_dense_ones(combiner):
    layer = tfa.layers.EmbeddingBag(6, 4, combiner=combiner)
    bags, weights = [[1, 5, 1], [], [3]], [[0.5, 2, -1], [], [3.0]]
    given = [bags, weights] if combiner == "sum" else [bags]
    with tf.GradientTape(persistent=True) as tape:
        found = tf.function(layer)(*map(tf.ragged.constant, given))
        rows = [layer(*(tf.constant([x[i]]) for x in given))[0] for i in (0, 2)]
        expected = tf.stack([rows[0], tf.zeros(4), rows[1]])
    np.testing.assert_allclose(found, expected, 0, 1e-6)
    slopes = (tape.gradient(x, layer.embeddings) for x in (found, expected))
    np.testing.assert_allclose(*map(tf.convert_to_tensor, slopes), 0, 1e-6)


def test_ragged_bags_are_checked():
    layer, bags = tfa.layers.EmbeddingBag(6, 4), tf.ragged.constant([[1, 2], [3]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="as long as"):
        layer(bags, tf.ragged.constant([[1.0], [2, 3]]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"not in \[0, 6\)"):
        layer(bags + 3)
