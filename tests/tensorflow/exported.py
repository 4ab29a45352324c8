"""Models that one process saves and others use: exported.py COMMAND FOLDER [DISPATCHER].

`serve` must work without gpud, so nothing imports that at the top. tests/deploy runs this too.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((2, 6, 8, 3), np.float32)
SIGNATURE = [tf.TensorSpec([None, 6, 8, 3])]


def warps(tfa, x, scale):
    """What Addons built from stock ops."""
    x = tfa.image.rotate(x * scale, 0.3, "bilinear")
    x = tfa.image.translate(x, [1.5, -0.25], "bilinear", "wrap")
    x = tfa.image.transform(x, [1, 0.2, 0, 0.1, 1, 0, 0.01, 0], fill_mode="reflect")
    x = tfa.image.shear_y(tfa.image.shear_x(x, 0.3, [1, 2, 3]), -0.3, 0)
    return tfa.image.dense_image_warp(x, 0.37 + x[..., :2])


def custom_ops(tfa, x, scale):
    """Every function that stands on a gpud operator in a graph."""
    x = tfa.image.adjust_hsv_in_yiq(x * scale, scale / 3, 0.9)
    x = tfa.image.resampler(x, 2 + x[..., :2])
    cost = tfa.layers.CorrelationCost(1, 1, 2, 1, 1, "channels_last")([x, x])
    bag = tfa.layers.EmbeddingBag(6, 8, combiner="mean")
    bag.built, bag.embeddings = True, x[0, ..., 0]
    points = tf.constant(IMAGES[0, :, 0, :1])
    grid = tfa.spread(tfa.nufft(tf.complex(x[0, 0, :, 0], 0.0), points * scale), points, [16])
    marks = tf.cast(tf.stop_gradient(x) > 0.5, tf.uint8)
    beams = tf.cast(marks[..., 0], tf.int32)
    parts = [
        cost,
        bag(tf.constant([[1, 2], [5, 2]])),
        tf.abs(tfa.interp(grid, points)) / 10,
        tfa.image.euclidean_dist_transform(marks * tf.constant(IMAGES > 0.2, tf.uint8)),
        tfa.image.connected_components(beams),
        tfa.seq2seq.gather_tree(beams, beams, [2] * 6, 7),
        tfa.text.skip_gram_sample(beams[0, 0], 1, 1)[1],
    ]
    return tf.concat([tf.reshape(tf.cast(part, tf.float32), [-1]) for part in parts], 0)


def output_and_slope(function, scale):
    with tf.GradientTape() as tape:
        output = function(tf.constant(IMAGES))
        loss = tf.reduce_mean(tf.square(output))
    return output, tape.gradient(loss, scale)


def save_model(folder, function):
    import gpud.tensorflow as tfa

    def call(x):
        return function(tfa, x, model.scale)

    model = tf.Module()
    model.scale = tf.Variable(1.25)
    model.call = tf.function(call, input_signature=SIGNATURE, autograph=False)
    tf.saved_model.save(model, str(folder / function.__name__))
    np.savez(folder / f"{function.__name__}.npz", *output_and_slope(call, model.scale))


def save(folder):
    save_model(folder, warps)
    save_model(folder, custom_ops)
    snapshot(folder, "nearest")


def check(folder, name):
    """The loaded model gives what its function gave eagerly, and learns."""
    model = tf.saved_model.load(str(folder / name))
    output, slope = output_and_slope(model.call, model.scale)
    expected, expected_slope = np.load(folder / f"{name}.npz").values()
    np.testing.assert_allclose(output, expected, 1e-4, 1e-4)
    np.testing.assert_allclose(slope, expected_slope, 1e-3)
    model.scale.assign_sub(1e-3 * tf.sign(slope))
    assert np.mean(np.square(model.call(IMAGES))) < np.mean(np.square(output))


def serve(folder):
    check(folder, "warps")
    try:
        tf.saved_model.load(str(folder / "custom_ops")).call(IMAGES)
    except (OSError, RuntimeError, tf.errors.NotFoundError) as error:
        assert "GpudRun" in str(error)
    else:
        raise AssertionError("a model with custom ops ran without them")
    assert "gpud" not in sys.modules


def pipeline(interpolation):
    import gpud.tensorflow as tfa

    def turn(image):
        return tfa.image.rotate(image, 0.3, interpolation)

    return tf.data.Dataset.from_tensor_slices(IMAGES).map(turn), turn(IMAGES)


def snapshot(folder, interpolation):
    dataset, expected = pipeline(interpolation)
    np.testing.assert_array_equal(list(dataset.snapshot(str(folder / "snapshot"))), expected)


def train(folder, dispatcher=None):
    """Given a dispatcher's address, it then works for that tf.data service until stdin ends, and
    prints how many calls a daemon without a GPU served meanwhile."""
    import gpud.tensorflow

    snapshot(folder, "bilinear")
    check(folder, "custom_ops")
    if dispatcher:
        before = gpud.totals()["daemon_cpu", "no_gpu"]
        service = tf.data.experimental.service
        worker = service.WorkerServer(service.WorkerConfig(dispatcher))
        print("ready", flush=True)
        sys.stdin.read()
        print(gpud.totals()["daemon_cpu", "no_gpu"] - before, flush=True)
        del worker


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
