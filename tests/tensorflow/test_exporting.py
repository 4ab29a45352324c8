"""SavedModels, snapshots, the tf.data service, XLA and TFLite."""

import itertools
import pickle
import subprocess
import sys

import exported
import gpud
import gpud.tensorflow as tfa
import numpy as np
import pytest
import tensorflow as tf
from deploy.tools import LONG, output_of
from exported import IMAGES
from support.programs import BUILD, environment


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    exported.save(folder)
    return folder


def test_warps_are_served_and_trained_without_gpud(saved):
    output_of(sys.executable, exported.__file__, "serve", saved, PYTHONPATH=None, timeout=LONG)


def test_a_fresh_process_trains_sees_a_changed_snapshot_and_works_for_the_service(
    saved, cpu_daemon
):
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    with subprocess.Popen(
        [sys.executable, exported.__file__, "train", saved, dispatcher.target.split("://")[1]],
        env=environment(
            PYTHONPATH=BUILD / "python", GPUD_SOCKET=cpu_daemon.socket, GPUD_ON="daemon"
        ),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as worker:
        assert worker.stdout.readline() == "ready\n"
        dataset, expected = exported.pipeline("bilinear")
        remote = dataset.apply(service.distribute("parallel_epochs", dispatcher.target))
        np.testing.assert_array_equal(list(remote), expected)
        assert int(worker.communicate()[0]) == len(IMAGES)


def calls_of_gpud(function):
    before = sum(gpud.totals().values())
    function()
    return sum(gpud.totals().values()) - before


def turn(x):
    return tfa.image.rotate(x, 0.3)


def in_a_branch(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: turn(x), lambda: x)


def mapped(function):
    return tf.data.Dataset.from_tensors(IMAGES).map(function).get_single_element()


def test_warps_use_gpud_only_where_no_model_can_hold_them():
    assert calls_of_gpud(lambda: turn(IMAGES)) == 1
    assert calls_of_gpud(lambda: mapped(turn)) == 1
    assert calls_of_gpud(lambda: mapped(in_a_branch)) == 1
    assert calls_of_gpud(lambda: mapped(lambda x: tfa.image.dense_image_warp(x, x[..., :2]))) == 1
    assert calls_of_gpud(lambda: tf.function(in_a_branch)(IMAGES)) == 0
    assert calls_of_gpud(lambda: mapped(tf.function(turn))) == 0
    assert calls_of_gpud(tf.function(lambda: mapped(turn))) == 0


MODES = list(itertools.product(["nearest", "bilinear"], ["constant", "reflect", "wrap", "nearest"]))
# Ties, far past the edges, perspective, and a division by 0.
TRANSFORMS = np.float32(
    [
        [1, 0, -2.5, 0, 1, 3.5, 0, 0],
        [5, 0, -17.5, 0, -4, 9.5, 0, 0],
        [0.9, 0.31, -1.2, -0.27, 1.1, 0.7, 0.013, -0.02],
        [1, 0, 0.25, 0, 1, 0.25, -0.5, 0],
    ]
)


@pytest.mark.parametrize("dtype", [tf.float32, tf.uint8])
def test_warps_under_xla_agree_with_gpud(dtype):
    images = tf.cast(255 * np.concatenate([IMAGES, IMAGES]), dtype)

    def all_modes(x, transforms):
        return [tfa.image.transform(x, transforms, *m, [7, 9], fill_value=300) for m in MODES]

    compiled = tf.function(all_modes, jit_compile=True, autograph=False)(images, TRANSFORMS)
    for modes, actual, expected in zip(MODES, compiled, all_modes(images, TRANSFORMS), strict=True):
        assert actual.dtype == dtype
        limit = 0 if modes[0] == "nearest" else 1 if dtype.is_integer else 1e-3
        np.testing.assert_allclose(
            np.float32(actual), np.float32(expected), 0, limit, err_msg=modes
        )


def test_a_model_of_warps_trains_under_xla():
    scale = tf.Variable(1.25)

    def call(x):
        return exported.warps(tfa, x, scale)

    compiled = tf.function(call, jit_compile=True, autograph=False)
    found = [exported.output_and_slope(function, scale) for function in (compiled, call)]
    for actual, expected in zip(*found, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-4)


def test_computed_parameters_give_the_same_pixels_everywhere():
    def all_warps(x, angles):
        moves = tf.stack([angles, -2 * angles], 1)
        return [
            tfa.image.rotate(x, angles),
            tfa.image.rotate(x[0], angles[1]),
            tfa.image.translate(x, moves),
            tfa.image.translate(x[0, ..., 0], moves[0], fill_value=angles[0]),
            tfa.image.shear_x(x, angles, angles[0]),
            tfa.image.shear_y(x[0], angles[1], [1, 2, 3]),
        ]

    inputs = tf.cast(IMAGES, tf.bfloat16), tf.constant([np.pi / 2, -0.4])
    specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in inputs]
    traced = tf.function(all_warps, input_signature=specs, autograph=False)(*inputs)
    piped = tf.data.Dataset.from_tensors(inputs).map(lambda *x: tuple(all_warps(*x)))
    for expected, *others in zip(
        all_warps(*inputs), traced, piped.get_single_element(), strict=True
    ):
        for actual in others:
            assert actual.dtype == expected.dtype == tf.bfloat16
            np.testing.assert_array_equal(np.float32(actual), np.float32(expected))


def test_flows_give_the_same_pixels_everywhere():
    flow = 9 * (IMAGES[..., :2] - 0.5)
    flow[0, 1, 2, 0], flow[1, 2, 3, 1] = np.nan, np.inf
    warp = tfa.image.dense_image_warp
    expected = warp(IMAGES, flow)
    assert np.isnan(expected).sum() == 3
    piped = tf.data.Dataset.from_tensors((IMAGES, flow)).map(warp).get_single_element()
    for actual in (piped, tf.function(warp)(IMAGES, flow)):
        np.testing.assert_allclose(actual, expected, 0, 1e-6)


def resample(x):
    return tfa.image.resampler(x, x[..., :2])


def to_tflite(function, *ops):
    traced = tf.function(function).get_concrete_function(tf.TensorSpec(IMAGES.shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, *ops]
    return converter.convert()


def test_tflite_takes_the_warps_and_names_a_custom_op():
    assert to_tflite(lambda x: tfa.image.dense_image_warp(x, x[..., :2]))
    assert to_tflite(turn, tf.lite.OpsSet.SELECT_TF_OPS)
    with pytest.raises(Exception, match=r"GpudRun.*gpud\.resampler"):
        to_tflite(resample, tf.lite.OpsSet.SELECT_TF_OPS)


def test_xla_refuses_a_custom_op_by_name():
    with pytest.raises(NotImplementedError, match=r"gpud's resampler .* XLA cannot compile"):
        tf.function(resample, jit_compile=True)(IMAGES)
    traced = tf.function(resample).get_concrete_function(IMAGES)
    with pytest.raises(tf.errors.InvalidArgumentError, match="gpud_resampler"):
        tf.function(lambda x: traced(x), jit_compile=True)(IMAGES)


def test_functions_can_be_traced_as_addons_tf_functions_could():
    traced = tfa.image.resampler.get_concrete_function(*[tf.TensorSpec(None)] * 2)
    images = tf.constant(IMAGES)
    np.testing.assert_array_equal(traced(images, images[..., :2]), resample(images))
    assert pickle.loads(pickle.dumps(tfa.image.resampler)) is tfa.image.resampler


def test_a_graph_of_tensorflow_1_holds_no_python():
    """It also has that version's shapes, whose lengths are objects."""
    tf.compat.v1.disable_v2_tensorshape()
    try:
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, [None, 6, 8, 3], "x")
            outputs = [f(tfa, x, tf.constant(1.25)) for f in (exported.warps, exported.custom_ops)]
            assert outputs[0].shape.as_list() == [None, 6, 8, 3]
            grid = tfa.nufft(tf.ones([5], tf.complex64), tf.zeros([5, 2]), [4, 6], "type_1")
            assert tfa.nudft(grid, tf.zeros([7, 2])).shape.as_list() == [7]
    finally:
        tf.compat.v1.enable_v2_tensorshape()
    assert not [op for op in graph.get_operations() if "PyFunc" in op.type]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph.as_graph_def(), name="")
        found = session.run([output.name for output in outputs], {"x:0": IMAGES})
    for actual, function in zip(found, (exported.warps, exported.custom_ops), strict=True):
        np.testing.assert_allclose(actual, function(tfa, IMAGES, tf.constant(1.25)), 1e-4, 1e-4)
