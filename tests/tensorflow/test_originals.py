"""gpud.tensorflow against what the originals answered. The script `compare` asks them afresh."""

import gzip
import json
import os
import sys
from pathlib import Path

import cases
import gpud.tensorflow as ours
import numpy as np
import pytest
import record
import tensorflow as tf
from support.programs import BUILD, run_program

FOLDER = Path(os.environ.get("TENSORFLOW_RECORDS", Path(__file__).with_name("recorded")))


def load(folder, original):
    return json.loads(gzip.decompress((folder / f"{original}.json.gz").read_bytes()))


RECORDS = {original: load(FOLDER, original) for original in cases.GROUPS}
CASES = {k: v for name, x in RECORDS.items() for k, v in cases.cases(name, x["seed"]).items()}
ANSWERS = {k: v for x in RECORDS.values() for k, v in x["results"].items()}


def assert_same(name, found):
    assert len(found) == len(ANSWERS[name])
    for index, (actual, expected) in enumerate(zip(found, ANSWERS[name], strict=True)):
        where = f"{name}, result {index}"
        assert (actual["dtype"], actual["shape"]) == (expected["dtype"], expected["shape"]), where
        if expected["dtype"] == "string":
            assert actual["values"] == expected["values"], where
        else:
            limit = CASES[name].tolerance * np.max(np.abs(expected["values"]), initial=1)
            np.testing.assert_allclose(actual["values"], expected["values"], 0, limit, False, where)


def trace(case, shape_of):
    specs = [tf.TensorSpec(shape_of(x.shape), x.dtype) for x in map(tf.constant, case.arrays)]
    function = tf.function(lambda *x: cases.evaluate(ours, case, *x), autograph=False)
    return function.get_concrete_function(*specs)


def run(name, make_function):
    if name.startswith("seeded"):
        tf.random.set_seed(RECORDS["addons"]["seed"])
    function = make_function(CASES[name])
    tensors = function(*map(tf.constant, CASES[name].arrays))
    if name.startswith("seeded"):
        tf.random.set_seed(None)
    assert_same(name, list(map(record.to_json, tensors)))
    return function


@pytest.mark.parametrize("name", CASES)
def test_eagerly(name):
    run(name, lambda case: lambda *x: cases.evaluate(ours, case, *x))


@pytest.mark.parametrize("name", CASES)
def test_in_a_graph_that_knows_no_shapes(name):
    is_layer = name.split()[0] in cases.LAYERS  # Keras refuses an unknown rank.
    run(
        name,
        lambda case: trace(case, lambda x: [None] * x.rank if is_layer or not x.rank else None),
    )


@pytest.mark.parametrize("name", CASES)
def test_static_shapes(name):
    case = CASES[name]
    specs = [tf.TensorSpec.from_tensor(tf.constant(x)) for x in case.arrays]

    def forward(*tensors):
        # Lengths are known where the vector that holds them is.
        is_lengths = [x.dtype == tf.int32 and x.shape == [2] for x in tensors]
        known = [
            a if use else x for a, x, use in zip(case.arrays, tensors, is_lengths, strict=True)
        ]
        return tf.nest.flatten(case.call(ours, *known))

    outputs = tf.function(forward, autograph=False).get_concrete_function(*specs).structured_outputs
    for output, expected in zip(outputs, ANSWERS[name], strict=False):
        is_sampled = "skip_gram" in name or "subsampling" in name
        assert output.shape.as_list() == ([None] if is_sampled else expected["shape"])


def test_through_a_daemon_on_the_gpu(gpu_daemon, tmp_path):
    jobs = [(name, x["seed"], tmp_path / f"{name}.json.gz") for name, x in RECORDS.items()]
    result = run_program(
        sys.executable,
        record.__file__,
        "gpud.tensorflow",
        *(word for job in jobs for word in job),
        PYTHONPATH=BUILD / "python",
        GPUD_SOCKET=gpu_daemon.socket,
        GPUD_ON="gpu",
    )
    assert result.returncode == 0, result.stderr
    assert gpu_daemon.simgpu_counters()["launches"] >= len(CASES)
    for original in RECORDS:
        for name, found in load(tmp_path, original)["results"].items():
            assert_same(name, found)


@pytest.mark.parametrize("original", RECORDS)
def test_signatures(original):
    for path, expected in RECORDS[original]["signatures"].items():
        assert record.signature(ours, path) == expected, path


@pytest.mark.parametrize(
    ("original", "name"), [(x, name) for x in RECORDS for name in cases.MISTAKES[x]]
)
def test_the_same_handlers_catch_mistakes(original, name):
    expected = RECORDS[original]["errors"][name]
    assert expected and set(expected) <= set(record.error_of(cases.MISTAKES[original][name], ours))


@pytest.mark.parametrize("name", cases.LAYERS)
def test_layers_are_saved_alike(name):
    expected, actual = RECORDS["addons"]["layers"][name], record.layer_facts(ours, name)
    assert (actual["saved as"], actual["weights"]) == (expected["saved as"], expected["weights"])
    assert set(actual["config"]) == set(expected["config"])
    loaded = getattr(ours.layers, name).from_config(expected["config"])
    assert loaded.get_config() == actual["config"]


def test_seeds_repeat_the_same_draws():
    assert record.seeding(ours) == RECORDS["addons"]["seeding"]
