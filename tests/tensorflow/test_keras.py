"""Training, saving and exporting."""

import inspect
import sys
import textwrap

import gpud.tensorflow as tfa
import keras
import numpy as np
import pytest
import tensorflow as tf
from support.programs import BUILD, run_program

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((8, 6, 6, 3), np.float32)
INDICES = RANDOM.integers(0, 10, (8, 4))


@pytest.fixture
def visible_gpu(monkeypatch):
    """Keras then turns XLA on by default."""
    devices = [*tf.config.list_physical_devices(), tf.config.PhysicalDevice("/gpu:0", "GPU")]
    monkeypatch.setattr(
        tf.config, "list_physical_devices", lambda kind=None: [] if kind else devices
    )


def everything():
    """A model with each layer, and functions called on symbolic tensors."""
    image, indices = keras.Input((6, 6, 3)), keras.Input((4,), dtype="int64")
    x = keras.layers.Conv2D(3, 1, activation=tfa.activations.gelu)(image)
    flow = tfa.activations.softshrink(keras.layers.Conv2D(2, 1)(x), -0.01, upper=0.01)
    x = tfa.image.rotate(tfa.image.dense_image_warp(x, flow), np.float32([0.3]), "bilinear")
    x = tfa.image.transform(x, tf.constant([1.0, 0, 1, 0, 1, 0, 0, 0]), output_shape=(6, 6))
    x = tfa.image.translate(x, [keras.ops.max(image) * 0, 1.0], name="moved")
    marks = keras.ops.cast(image > 0.5, "uint8")
    distances = tfa.image.euclidean_dist_transform(marks, dtype=tf.float32)
    cost = tfa.layers.CorrelationCost(1, 1, 2, 1, 1, "channels_last")([x, distances])
    weights = keras.layers.Dense(4)(keras.layers.Flatten()(tfa.layers.GELU(False)(cost)))
    bag = tfa.layers.EmbeddingBag(10, 2, "glorot_uniform", "l2", "max_norm")(indices, weights)
    return keras.Model([image, indices], tfa.activations.mish(bag))


def test_a_default_fit_and_a_round_trip_in_a_fresh_process(visible_gpu, tmp_path):
    keras.utils.set_random_seed(0)
    model, inputs = everything(), [IMAGES, INDICES]
    assert model.output_shape == (None, 2)
    model.compile("adam", "mse")
    before = model.get_weights()
    losses = model.fit(inputs, np.ones((8, 2)), 3, 3, verbose=0).history["loss"]
    tf.random.set_seed(None)
    assert losses[-1] < losses[0]
    assert all((old != new).any() for old, new in zip(before, model.get_weights(), strict=True))

    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "data.npz", *inputs, model(inputs))
    code = """
        import os, sys
        import gpud.tensorflow, keras, numpy as np

        os.chdir(sys.argv[1])
        *inputs, expected = np.load("data.npz").values()
        model = keras.saving.load_model("model.keras")
        np.testing.assert_array_equal(model(inputs), expected)
        model.save("again.keras")
        np.testing.assert_array_equal(keras.saving.load_model("again.keras")(inputs), expected)
    """
    result = run_program(
        sys.executable, "-c", textwrap.dedent(code), tmp_path, PYTHONPATH=BUILD / "python"
    )
    assert result.returncode == 0, result.stderr


class Turn(keras.layers.Layer):
    def call(self, x):
        return tfa.image.rotate(x, 0.3)


def stock_model():
    image = keras.Input((6, 6, 3))
    x = tfa.layers.GELU()(keras.layers.Dense(3, tfa.activations.mish)(image))
    for name in tfa.activations.__all__:
        x = getattr(tfa.activations, name)(x) + image
    return keras.Model(image, x)


@pytest.mark.parametrize(
    "layer", [Turn, lambda: keras.layers.Lambda(lambda x: tfa.image.translate(x, [1, 1]))]
)
def test_users_layers_that_warp_train_under_xla(visible_gpu, layer):
    model = keras.Sequential([keras.Input((6, 6, 3)), keras.layers.Dense(3), layer()])
    model.compile("sgd", "mse")
    assert model.jit_compile is True
    assert np.isfinite(model.train_on_batch(IMAGES, IMAGES))


class Tint(keras.layers.Layer):
    def call(self, x):
        return tfa.image.adjust_hsv_in_yiq(x, 0.3)


@pytest.mark.parametrize(
    "layer", [Tint, lambda: keras.layers.Lambda(lambda x: tfa.image.resampler(x, x[..., :2]))]
)
def test_users_layers_with_custom_ops_are_kept_from_xla(visible_gpu, layer):
    model = keras.Sequential([keras.Input((6, 6, 3)), keras.layers.Dense(3), layer()])
    model.compile("sgd", "mse")
    assert model.jit_compile is False
    assert np.isfinite(model.train_on_batch(IMAGES, IMAGES))


def test_an_eager_call_keeps_only_layers_with_custom_ops_from_xla():
    tint, turn = Tint(), Turn()
    turn(tint(IMAGES))
    assert (tint.supports_jit, turn.supports_jit) == (False, True)


def test_a_model_that_is_first_called_under_xla_names_the_fix(visible_gpu):
    model = keras.Sequential([keras.layers.Dense(3), Tint()])
    model.compile("sgd", "mse")
    with pytest.raises(NotImplementedError, match=r"jit_compile=False to .*model\.compile"):
        model.train_on_batch(IMAGES, IMAGES)


def test_a_bag_may_come_first_and_be_in_mixed_precision(visible_gpu):
    bag = tfa.layers.EmbeddingBag(3000, 2, combiner="mean", dtype="mixed_float16")
    model = keras.Sequential([bag])
    model.compile("sgd", "mse")
    model.train_on_batch(INDICES, np.ones((8, 2)))
    output = bag(np.float32([[2049]]))
    np.testing.assert_array_equal(output, np.float16(bag.embeddings.numpy()[2049:2050]))
    assert output.dtype == tf.float16


def test_fourier_transforms_of_symbolic_tensors():
    source, points = keras.Input((5,), dtype="complex64"), keras.Input((5, 1))
    grid = tfa.nufft(source, points, (6,), "type_1", options=tfa.Options(max_batch_size=1))
    model = keras.Model([source, points], tfa.nudft(grid, points))
    assert (grid.shape, model.output_shape) == ((None, 6), (None, 5))
    s, p = np.complex64(IMAGES[0, :2, :5, 0]), IMAGES[1, :2, :5, :1]
    copy = keras.Model.from_config(model.get_config())
    np.testing.assert_allclose(copy([s, p]), tfa.nufft(tfa.nufft(s, p, [6], "type_1"), p), 1e-4)


def test_what_keras_2_does_differently():
    for layer in (tfa.layers.CorrelationCost, tfa.layers.EmbeddingBag):
        assert inspect.getfullargspec(layer.call).varkw is None  # Or it passes `training`.
    image = keras.Input((6, 6, 3))
    layer = keras.Model(image, tfa.image.rotate(image, 1.0)).layers[-1]
    np.testing.assert_array_equal(layer(IMAGES), tfa.image.rotate(IMAGES, 1.0))


def test_stock_parts_compile_and_export(visible_gpu, tmp_path):
    model = stock_model()
    model.compile("sgd", "mse")
    assert model.jit_compile is True
    expected = model(IMAGES)
    np.testing.assert_allclose(model.predict_on_batch(IMAGES), expected, atol=1e-4)
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(loaded.serve(IMAGES), expected, atol=1e-5)
    assert tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert()


def test_keras_exports_custom_ops(tmp_path):
    model = keras.Sequential([keras.Input((4,), dtype="int64"), tfa.layers.EmbeddingBag(10, 2)])
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_array_equal(loaded.serve(INDICES), model(INDICES))
    assert loaded.signatures["serve"].outputs[0].shape.as_list() == [None, 2]
