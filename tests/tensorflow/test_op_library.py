"""libgpud-tensorflow: its declarations, its op, and how it loads."""

import runpy
import shutil
import subprocess
import sys

import gpud
import gpud.tensorflow as tfa
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from gpud.tensorflow import _bridge, _contexts
from support.programs import BUILD, ROOT, run_program

LIBRARY = BUILD / "lib/libgpud-tensorflow.so"


def test_the_declarations_are_tensorflows():
    source = """
        #include <type_traits>
        #include "tensorflow/c/kernels.h"
        #include "tensorflow/c/ops.h"
        #include "client/tensorflow/c_api.h"
        #define FUNCTION(result, name, ...) \\
            static_assert(std::is_same_v<decltype(tf.name), decltype(&TF_##name)>, #name);
        #define CONSTANT(name, value) static_assert(TF_##name == (value), #name);
        TENSORFLOW_FUNCTIONS(FUNCTION)
        TENSORFLOW_CONSTANTS(CONSTANT)
        static_assert(sizeof(TF_Code) == 4 && sizeof(TF_DataType) == 4);
    """
    folders = [f"-I{tf.sysconfig.get_include()}", f"-I{ROOT}"]
    command = ["c++", "-std=c++17", "-fsyntax-only", "-w", *folders, "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_the_op_is_as_saved_models_hold_it():
    """It may gain attributes that have defaults. Nothing else may change."""
    pinned = """
        name: "GpudRun"
        input_arg { name: "inputs" type_list_attr: "Tinputs" }
        input_arg { name: "numbers" type_list_attr: "Tnumbers" }
        output_arg { name: "outputs" type_list_attr: "Toutputs" }
        attr { name: "operator" type: "string" }
        attr { name: "texts" type: "list(string)" default_value { list {} } }
        attr { name: "number_names" type: "list(string)" default_value { list {} } }
        attr { name: "Tinputs" type: "list(type)" has_minimum: true }
        attr { name: "Tnumbers" type: "list(type)" has_minimum: true }
        attr { name: "Toutputs" type: "list(type)" has_minimum: true minimum: 1 }
    """
    node = tf.function(tfa.image.connected_components)
    graph = node.get_concrete_function(tf.TensorSpec([2, 2])).graph
    (actual,) = (op.op_def for op in graph.get_operations() if op.type == "GpudRun")
    assert actual == text_format.Parse(pinned, type(actual)())


def run_node(operator, inputs, dtypes, texts=(), names=(), numbers=()):
    """A node as a file might hold it."""
    graph_def = f"""node {{
        name: "node" op: "GpudRun"
        attr {{ key: "operator" value {{ s: "{operator}" }} }}
        attr {{ key: "texts" value {{ list {{ s: {list(texts)} }} }} }}
        attr {{ key: "number_names" value {{ list {{ s: {list(names)} }} }} }}
    }}"""
    (node,) = text_format.Parse(graph_def, tf.compat.v1.GraphDef()).node
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        given, values = ([tf.constant(x) for x in group] for group in (inputs, numbers))
        for name, tensors in (("Tinputs", given), ("Tnumbers", values)):
            node.attr[name].list.SetInParent()
            node.attr[name].list.type.extend(x.dtype.as_datatype_enum for x in tensors)
        node.attr["Toutputs"].list.type.extend(x.as_datatype_enum for x in dtypes)
        made = graph.create_op(node.op, given + values, dtypes, attrs=dict(node.attr))
        return session.run(made.outputs)


def test_a_stored_node_keeps_its_meaning():
    inputs = [np.uint8([[1, 2, 3]]), np.float32([1, 0, 1.5, 0, 1, 0, 0, 0])]
    attrs = ["interpolation=bilinear"], ["output_shape", "fill_value"]
    numbers = [np.int64([1, 2]), np.float64(9)]
    (output,) = run_node("gpud.projective_transform", inputs, [tf.uint8], *attrs, numbers)
    assert output.tolist() == [[2, 6]]


def test_a_stored_nufft_layer_keeps_its_meaning():
    """A .keras file holds the names of its arguments, which are not those of tfa.nufft."""
    arguments = {
        "source": {"input": 0},
        "points": {"input": 1},
        "grid_shape": [2],
        "fft_direction": "backward",
        "tol": 1e-6,
        "points_range": "extended",
        "check_points_range": True,
    }
    config = {"function": "nufft", "arguments": arguments}
    layer = tf.keras.utils.get_registered_object("gpud>Function").from_config(config)
    output = layer([tf.ones([1], tf.complex64), tf.constant([[np.pi / 2]])])
    np.testing.assert_allclose(output, [-1j, 1], atol=1e-5)


def test_missing_internals_of_keras_are_only_missing_hints(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras.src.backend.common.global_state", object())
    assert tfa.image.connected_components([[1, 0, 1]]).numpy().tolist() == [[1, 0, 2]]


def test_a_missing_internal_of_tensorflow_stops_the_import(monkeypatch):
    monkeypatch.delattr(sys.modules["tensorflow.python.eager.forwardprop_util"], "pack_tangents")
    with pytest.raises(ImportError, match=r"does not work with TensorFlow .*pack_tangents"):
        runpy.run_path(_contexts.__file__)


ONES = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("words", "node"),
    [
        ("no_such", ("no_such", [ONES], [tf.float32])),
        ("output 1 is float64; it gives float32", ("gelu", [ONES], [tf.float64])),
        ("gelu: .*2 outputs", ("gelu", [ONES], [tf.float32] * 2)),
        ("17 inputs", ("gelu", [ONES] * 17, [tf.float32])),
        ("17 outputs", ("gelu", [ONES], [tf.float32] * 17)),
        ("input 1 must hold", ("gelu", ["word"], [tf.float32])),
        ("NAME=VALUE", ("gelu", [ONES], [tf.float32], ["word"])),
        ("more than 32", ("gelu", [ONES], [tf.float32], ["a=b"] * 33)),
        ("0 numbers and 1 number_names", ("gelu", [ONES], [tf.float32], [], ["a"])),
        ("a is float32 of rank 1", ("gelu", [ONES], [tf.float32], [], ["a"], [ONES])),
        ("at most 64", ("gelu", [ONES], [tf.float32], [], ["a"], [np.arange(65)])),
    ],
)
def test_a_wrong_node_is_refused(words, node):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"InvalidError: .*{words}"):
        run_node(*node)


def in_a_graph(function, *inputs):
    return tf.function(function, autograph=False)(*inputs)


def test_every_dtype_passes_through():
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 float16 bfloat16 float32 float64"
    images = [tf.cast([[1, 0, 5]], name) for name in names.split()]
    shift = tf.constant([1.0, 0, 1, 0, 1, 0, 0, 0])

    def move(images):
        return [_bridge.run("projective_transform", [x, shift], x.dtype, x.shape) for x in images]

    for outputs in (move(images), in_a_graph(move, images)):
        for image, output in zip(images, outputs, strict=True):
            assert output.dtype == image.dtype
            assert output.numpy().tolist() == tf.cast([[0, 5, 0]], image.dtype).numpy().tolist()
    labels = in_a_graph(tfa.image.connected_components, np.uint64([[2**63, 0, 1]]))
    assert labels.numpy().tolist() == [[1, 0, 2]]


def test_a_second_copy_registers_nothing(tmp_path):
    tf.load_op_library(str(shutil.copy(LIBRARY, tmp_path)))
    assert run_node("gelu", [50 * ONES], [tf.float32])[0].tolist() == [50] * 3


def test_without_tensorflow_it_says_why_it_gave_up():
    code = """if True:
        import ctypes, sys
        problem = ctypes.CDLL(sys.argv[1]).gpud_tensorflow_problem
        problem.restype = ctypes.c_char_p
        print(problem().decode())
    """
    assert "has not loaded TensorFlow" in run_program(sys.executable, "-c", code, LIBRARY).stdout


def test_graphs_follow_the_socket_and_are_counted(monkeypatch):
    label = tf.function(tfa.image.connected_components, autograph=False)
    before = sum(gpud.totals().values())
    label(np.ones((2, 2), "u1"))
    monkeypatch.setenv("GPUD_SOCKET", "/" + "x" * 300)
    with pytest.raises(tf.errors.InvalidArgumentError, match="GPUD_SOCKET"):
        label(np.ones((2, 2), "u1"))
    assert sum(gpud.totals().values()) == before + 1
