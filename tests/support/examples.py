"""The built operators' examples as NumPy arrays, and their cost estimates."""

import ctypes
import functools
import itertools
import re
import sys

import numpy as np
from support.programs import BUILD


@functools.cache
def library():
    loaded = ctypes.CDLL(str(BUILD / "tests/libexample-library.so"))
    text, size = ctypes.c_char_p, ctypes.c_size_t
    loaded.example_text.argtypes = [text, size, size, size]
    loaded.example_text.restype = text
    loaded.example_text_at.argtypes = [text, size, size, ctypes.c_int64]
    loaded.example_text_at.restype = text
    loaded.example_write.argtypes = [text, text, ctypes.c_uint64, ctypes.c_void_p]
    loaded.example_write.restype = ctypes.c_bool
    loaded.example_nanoseconds.argtypes = [text, text]
    loaded.example_nanoseconds.restype = ctypes.c_double
    return loaded


def schema_of(op):
    if str(BUILD / "python") not in sys.path:
        sys.path.insert(0, str(BUILD / "python"))
    from gpud import _operators

    return _operators.find_schema(op)


def forms(op, size, index=0):
    """Each form of an example, as text, with inputs of at most `size` bytes."""
    texts = (library().example_text(op.encode(), index, form, size) for form in itertools.count())
    return [text.decode() for text in itertools.takewhile(bool, texts)]


def all_forms(op, n):
    """Each form of each example, as text, for that value of N."""
    for index in range(16):  # GPUD_MAX_EXAMPLES
        texts = (library().example_text_at(op.encode(), index, i, n) for i in itertools.count())
        yield from (text.decode() for text in itertools.takewhile(bool, texts))


def attr_value(attr, text):
    if attr.default is None:
        return [int(entry) for entry in text.split(",") if entry]
    return text.lower() == "true" if isinstance(attr.default, bool) else type(attr.default)(text)


def arguments(op, text, seed=0):
    """The inputs and the attributes of one form."""
    schema, words = schema_of(op), dict(word.split("=", 1) for word in text.split())
    from gpud import _bfloat16  # schema_of() has put gpud on the path.

    inputs = []
    for name in (operand.name for operand in schema.inputs if operand.name in words):
        dtype, axes = re.match(r"(\w+)\[(.*?)\]", words[name]).groups()
        dtype = _bfloat16.dtype() if dtype == "bfloat16" else dtype
        inputs.append(np.empty([int(axis) for axis in axes.split(",") if axis], dtype))
    addresses = (ctypes.c_void_p * len(inputs))(*(array.ctypes.data for array in inputs))
    if not library().example_write(op.encode(), text.encode(), seed, addresses):
        raise ValueError(f"{text!r} is not a valid example of {op}")
    return inputs, {a.name: attr_value(a, words[a.name]) for a in schema.attrs if a.name in words}


def estimated_seconds(op, inputs, attrs):
    """The operator's cost for this call, times the CPU's scale."""
    words = [
        f"{operand.name}={array.dtype}[{','.join(map(str, array.shape))}]"
        for operand, array in zip(schema_of(op).inputs, inputs, strict=False)
    ]
    words += [f"{name}={','.join(map(str, np.ravel(value)))}" for name, value in attrs.items()]
    words = ["".join(word.split()) for word in words]  # A space would end a fused program.
    nanoseconds = library().example_nanoseconds(op.encode(), " ".join(words).encode())
    if nanoseconds < 0:
        raise ValueError(f"{op} refuses {' '.join(words)}")
    return 1e-9 * nanoseconds
