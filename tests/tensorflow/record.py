"""Writes down how a library answers cases.py: record.py MODULE addons|nufft SEED FILE [...]."""

import gzip
import importlib
import inspect
import json
import operator
import sys
from pathlib import Path

import cases
import numpy as np
import tensorflow as tf


def to_json(tensor):
    flat = np.reshape(tensor.numpy(), -1)
    if tensor.dtype == tf.string:
        values = [word.decode() for word in flat]
    else:
        values = flat.view(flat.real.dtype).tolist()
    return {"dtype": tensor.dtype.name, "shape": list(tensor.shape), "values": values}


def results(library, original, seed):
    found = {}
    for name, case in cases.cases(original, seed).items():
        if name.startswith("seeded"):
            tf.random.set_seed(seed)
        tensors = cases.evaluate(library, case, *map(tf.constant, case.arrays))
        found[name] = list(map(to_json, tensors))
    return found


def error_of(mistake, library):
    try:
        mistake(library)
    except (TypeError, ValueError, RuntimeError, tf.errors.InvalidArgumentError) as error:
        kinds = (TypeError, ValueError, RuntimeError, tf.errors.InvalidArgumentError)
        return [kind.__name__ for kind in kinds if isinstance(error, kind)]
    return None


def signature(library, path):
    parameters = inspect.signature(operator.attrgetter(path)(library)).parameters.values()
    return [str(parameter.replace(annotation=parameter.empty)) for parameter in parameters]


def layer_facts(library, name):
    layer = getattr(library.layers, name)(*cases.LAYERS[name], name="layer")
    layer.build([(1, 4, 4, 2)] * 2 if name == "CorrelationCost" else (1, 4))
    return {
        "saved as": tf.keras.utils.get_registered_name(type(layer)),
        "config": layer.get_config(),
        "weights": [[w.name.split("/")[-1].split(":")[0], *w.shape] for w in layer.weights],
    }


def seeding(library):
    """Which pairs of calls to skip_gram_sample draw the same windows."""

    def draw(seed=None):
        return library.text.skip_gram_sample(tf.range(60), seed=seed)[1]

    def repeats(function, global_seed=None):
        drawn = []
        tf.random.set_seed(None)
        for _ in range(2):
            if global_seed is not None:
                tf.random.set_seed(global_seed)
            drawn.append(function().numpy().tolist())
        tf.random.set_seed(None)
        return drawn[0] == drawn[1]

    def traced(seed=None):
        return tf.function(lambda: draw(seed), autograph=False)

    return {
        "no seed": repeats(draw),
        "no seed, in a function": repeats(traced()),
        "a seed": repeats(lambda: draw(5)),
        "a seed, in a function": repeats(traced(5)),
        "a seed, in a new function": repeats(lambda: traced(5)()),
        "set_seed": repeats(draw, 1),
        "set_seed and a seed": repeats(lambda: draw(5), 1),
        "set_seed, in a new function": repeats(lambda: traced()(), 1),
    }


def interface(library, original):
    facts = {
        "signatures": {x: signature(library, x) for x in cases.FUNCTIONS[original].split()},
        "errors": {k: error_of(x, library) for k, x in cases.MISTAKES[original].items()},
    }
    if original == "addons":
        facts["layers"] = {name: layer_facts(library, name) for name in cases.LAYERS}
        facts["seeding"] = seeding(library)
    return facts


def main(module, *jobs):
    library = importlib.import_module(module)
    for original, seed, path in zip(jobs[::3], jobs[1::3], jobs[2::3], strict=True):
        record = {"seed": int(seed), "results": results(library, original, int(seed))}
        record.update(interface(library, original))
        Path(path).write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
