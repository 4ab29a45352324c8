"""Writes files that hold gpud's objects, or checks those that another release has written.

    python saved_files.py write_pickles|check_pickles|write_models|check_models FOLDER

The writers use only what release 0.1.0 has. Each saves its results beside its files.
"""

import functools
import pickle
import sys
from pathlib import Path

import gpud
import numpy as np

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((2, 6, 7, 3), np.float32)
INDICES = RANDOM.integers(0, 10, (2, 4))
PROTOCOLS = range(2, pickle.HIGHEST_PROTOCOL + 1)


def assert_same(got, want, name):
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), name
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, err_msg=name)


def results_of(objects):
    chain, *values = objects["chain"]
    results = {name: call(IMAGES) for name, call in objects["calls"].items()}
    results |= {f"chain {i}": x for i, x in enumerate(chain.run(*values))}
    results["longer chain"] = chain.run(chain.gelu(values[0]))
    results["constant"] = gpud.gelu(objects["constant"])
    return results


def write_pickles(folder):
    constant, chain = gpud.constant(IMAGES), gpud.Chain(on="local", timeout=60)
    shift = np.float32([1, 0, 0.5, 0, 1, 0.25, 0, 0])
    hidden = chain.gelu(constant, approximate=False)
    moved = chain.projective_transform(hidden, shift, interpolation="bilinear", output_shape=[4, 5])
    objects = {
        "constant": constant,
        "chain": (chain, hidden, moved),
        "calls": {
            "gelu": gpud.gelu,
            "run": functools.partial(gpud.run, "adjust_hsv_in_yiq", delta_hue=0.3),
            "rotate": functools.partial(gpud.image.rotate, angles=0.4),
        },
        "operators": {name: getattr(gpud, name) for name in gpud.ops()},
        "image": {name: getattr(gpud.image, name) for name in gpud.image.__all__},
        "errors": [gpud.InvalidError("why"), gpud.UnavailableError("why")],
    }
    np.savez(folder / "results.npz", **results_of(objects))
    objects["call"] = gpud.last_call()
    for protocol in PROTOCOLS:
        (folder / f"{protocol}.pickle").write_bytes(pickle.dumps(objects, protocol))


def check_pickles(folder):
    for protocol in PROTOCOLS:
        objects = pickle.loads((folder / f"{protocol}.pickle").read_bytes())
        results = results_of(objects)
        for name, want in np.load(folder / "results.npz").items():
            assert_same(results[name], want, name)
        assert type(objects["constant"]) is type(gpud.constant(IMAGES))
        assert not objects["constant"].flags.writeable
        for module, key in ((gpud, "operators"), (gpud.image, "image")):
            assert all(getattr(module, name) is x for name, x in objects[key].items())
        assert [type(x) for x in objects["errors"]] == [gpud.InvalidError, gpud.UnavailableError]
        assert objects["call"].device == "local_cpu"


def write_models(folder):
    import gpud.tensorflow as tfa
    import keras

    keras.utils.set_random_seed(0)
    image, indices = keras.Input(IMAGES.shape[1:]), keras.Input(INDICES.shape[1:], dtype="int64")
    x = keras.layers.Dense(3)(image)
    cost = tfa.layers.CorrelationCost(1, 1, 2, 1, 1, "channels_last")
    outputs = {
        "GELU": tfa.layers.GELU(False)(x),
        "CorrelationCost": cost([x, image]),
        "EmbeddingBag": tfa.layers.EmbeddingBag(10, 2, combiner="mean")(indices),
    }
    assert set(outputs) == set(tfa.layers.__all__)
    # A function that is called on a symbolic tensor is saved as a layer too.
    outputs["rotate"] = tfa.image.rotate(x, np.float32([0.3]), "bilinear")
    outputs["warp"] = tfa.image.dense_image_warp(x, keras.layers.Dense(2)(x))
    for name in tfa.activations.__all__:
        activation = getattr(tfa.activations, name)
        outputs[name] = activation(x) + keras.layers.Dense(3, activation)(x)
    model = keras.Model([image, indices], outputs)
    model.save(folder / "model.keras")
    np.savez(folder / "results.npz", **model([IMAGES, INDICES]))


def check_models(folder):
    import gpud.tensorflow  # noqa: F401
    import keras

    results = keras.saving.load_model(folder / "model.keras")([IMAGES, INDICES])
    for name, want in np.load(folder / "results.npz").items():
        assert_same(results[name], want, name)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
