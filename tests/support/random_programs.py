"""Random NumPy programs, for comparing gpud.function with NumPy.

A program is made line by line while NumPy runs it, so each line is valid. One kind uses only what
NumPy and gpud both round correctly, so that the results must be equal. It has all the aliasing.
Functions that may differ in the last places come only at the end of a program, on its results.

    python random_programs.py FIRST_SEED COUNT [PLACE]
"""

import copy
import sys
import warnings

import gpud
import numpy as np

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefdFD" + "ffd"]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e4, -1e30]
NUMBERS = ["0", "1", "2", "-3", "7", "300", "0.5", "-1.25", "True", "np.float32(1.5)", "np.int8(3)"]
SOME_FLOAT = ["float16", "float32", "float64", "complex64", "complex128"]

OPERATORS = ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "<", "<=", ">", "==", "!="]
FOR_COMPLEX = ["negative", "positive", "conj", "real", "imag", "copy", "zeros_like"]
UNARY = [*FOR_COMPLEX, "abs", "sign", "square", "sqrt", "floor", "ceil", "trunc", "rint", "round"]
UNARY += ["isnan", "isinf", "isfinite", "invert", "logical_not", "ones_like", "nan_to_num", "fabs"]
BINARY = ["add", "subtract", "multiply", "minimum", "maximum", "fmin", "fmax", "fmod"]
BINARY += ["logical_and", "logical_xor", "greater_equal"]
ROUNDED = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh"]
ROUNDED += ["cosh", "tanh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "cbrt"]
ROUNDED += ["sqrt", "abs", "angle", "deg2rad", "reciprocal"]
EXACT_FOR_COMPLEX = [*FOR_COMPLEX, "+", "-", "==", "!=", "add", "subtract"]


def random_array(random, shape, dtype, has_special_values):
    def dense(shape):
        values = random.integers(-12, 13, shape) / (4 if dtype.kind in "fc" else 1)
        if dtype.kind == "c":
            values = values + 1j * random.integers(-8, 9, shape)
        array = np.array(
            values > 0
            if dtype.kind == "b"
            else values.astype(int)
            if dtype.kind in "iu"
            else values
        ).astype(dtype)
        if has_special_values and dtype.kind in "iuf" and array.size:
            special = SPECIAL if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
            for place in random.integers(array.size, size=3):
                array.flat[place] = special[random.integers(len(special))]
        return array

    kind = random.integers(6) if shape else 5
    if kind == 0:
        return dense(shape[::-1]).T
    if kind == 1:
        return dense((*shape[:-1], 2 * shape[-1]))[..., ::-2]
    if kind == 2:
        return np.moveaxis(dense((*shape[1:], shape[0])), -1, 0)
    return dense(shape)


def make_inputs(seed):
    """The arguments a, b, c and d, which may overlap, and the closure's arrays g and h."""
    random = np.random.default_rng([seed, 1])
    lengths = [1, 2, 3, 3, 4, 5, 6, 17] + [0] * (seed % 7 == 0)
    shape = tuple(map(int, random.choice(lengths, random.integers(5))))
    common, arrays = DTYPES[random.integers(len(DTYPES))], {}
    for name in "abcdgh":
        own = shape[random.integers(len(shape) + 1) :] if random.random() < 0.3 else shape
        dtype = common if random.random() < 0.6 else DTYPES[random.integers(len(DTYPES))]
        arrays[name] = random_array(random, own, dtype, seed % 3 == 0)
    for name in "dh":
        if random.random() < 0.2:
            arrays[name] = arrays["a"][::-1] if arrays["a"].ndim and seed % 2 else arrays["a"]
    return arrays


class Writer:
    def __init__(self, seed):
        self.random = np.random.default_rng([seed, 2])
        self.variables = make_inputs(seed)
        self.may_cut = seed % 4 == 0
        self.lines = []

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def name(self):
        names = list(self.variables)
        return self.pick(names[-4:] if self.random.random() < 0.5 else names)

    def operand(self):
        return self.pick(NUMBERS) if self.random.random() < 0.3 else self.name()

    def index(self, x):
        def entry(length):
            start, stop = (self.pick([None, *range(-length, length + 1)]) for _ in range(2))
            forms = [":", f"{start}:{stop}", f"{start}:{stop}:{self.pick([2, 3, -1, -2])}", "::-1"]
            return self.pick([*forms, f"{start or 0}", "None,:"])

        entries = [entry(length) for length in x.shape[: self.random.integers(x.ndim + 1)]]
        return ",".join(entries + ["..."] * self.pick([0, 1])) or "()"

    def axes(self, x):
        some = tuple(axis for axis in range(x.ndim) if self.random.random() < 0.5)
        return self.pick([None, some, self.axis(x)])

    def axis(self, x):
        return int(self.random.integers(-x.ndim, x.ndim)) if x.ndim else None

    def arithmetic(self, name, x):
        other, third, dtype = self.operand(), self.operand(), self.pick(DTYPES).name
        word = self.pick([self.pick(OPERATORS), self.pick(UNARY), self.pick(BINARY)])
        if word in OPERATORS:
            text = self.pick([f"{name} {word} {other}", f"({other}) {word} {name}"])
        else:
            text = f"np.{word}({name})" if word in UNARY else f"np.{word}({name}, {other})"
        if self.is_complex(name, other) and word not in EXACT_FOR_COMPLEX:
            text = f"{name} - {other}"
        # A float that an integer cannot hold has no defined value.
        cast = f"{name}.astype('{self.pick(SOME_FLOAT) if x.dtype.kind in 'fc' else dtype}')"
        others = [cast, f"np.where({self.name()}, {name}, {other})"]
        if not self.is_complex(name, other, third):
            others += [f"np.clip({name}, {other}, {third})", f"{name} ** 2"]
        return self.pick([text] * 8 + others)

    def is_complex(self, *names):
        return any(np.iscomplexobj(self.variables.get(name, 0)) for name in names)

    def layout(self, name, x):
        order = tuple(map(int, self.random.permutation(x.ndim)))
        widths = self.random.integers(4, size=(x.ndim, 2)).tolist()
        mode = self.pick(["constant", "edge", "wrap", "reflect", "symmetric"])
        pieces = ", ".join(
            [name] + [self.pick([name, self.name()]) for _ in range(self.pick([1, 2, 9]))]
        )
        return self.pick(
            [
                *[f"{name}[{self.index(x)}]"] * 4,
                f"{name}.T",
                f"np.transpose({name}, {order})",
                f"np.moveaxis({name}, {self.axis(x)}, {self.axis(x)})",
                f"np.flip({name}, {self.axes(x)})",
                f"{name}.reshape({tuple(x.shape[axis] for axis in order)})",
                f"{name}.reshape({self.pick(['-1', '2, -1', '-1, 3', '1, -1, 1'])})",
                f"{name}.{self.pick(['ravel', 'flatten', 'squeeze', 'copy', 'conj'])}()",
                f"np.expand_dims({name}, 0)",
                f"np.broadcast_to({name}, {(2, *x.shape)})",
                f"np.roll({name}, {self.pick([1, -2, 5])}, {self.axis(x)})",
                f"np.fft.{self.pick(['fftshift', 'ifftshift'])}({name})",
                f"np.pad({name}, {widths}, '{mode}')",
                f"np.concatenate([{pieces}], {self.axis(x)})",
                f"np.stack([{pieces}], {self.axis(x) or 0})",
                f"np.full_like({name}, 3)",
                f"np.diff({name})",
            ]
        )

    def reduction(self, name, x):
        keep = f"keepdims={self.pick([True, False])}"
        words = (
            ["any", "all"]
            + ["min", "max"] * (x.dtype.kind != "c")
            + ["sum", "prod"] * (x.dtype.kind in "biu")
        )
        if x.dtype.kind != "c" and self.random.random() < 0.3:
            return f"{name}.{self.pick(['argmin', 'argmax'])}({self.axis(x)}, {keep})"
        return f"np.{self.pick(words)}({name}, {self.axes(x)}, {keep})"

    def update(self, name, x):
        other = self.operand()
        if other in self.variables and not np.can_cast(
            self.variables[other].dtype, x.dtype, "same_kind"
        ):
            other = "2"
        word = self.pick("+-" if x.dtype.kind == "c" else "+-*")
        part = f"{name}[{self.index(x)}]"
        return self.pick(
            [
                f"{name} {word}= {other}",
                f"{part} {word}= {other}",
                f"{part} = {other}",
                f"{part} = np.flip({part})",
                f"{name}[{name} == {self.operand()}] = 1",
                f"np.add({self.name()}, {other}, out={name})",
                f"np.copyto({name}, {other}, where={self.name()} != 0)",
                f"{name}.real = {other}" if x.dtype.kind == "c" else f"{name}.fill(1)",
            ]
        )

    def cut(self, name, x):
        return self.pick(
            [
                f"np.cumsum({name} != 0)",
                f"np.asarray({name})",
                f"np.atleast_3d({name})",
                f"np.bool_(bool({name}.any()))",
            ]
        )

    def run(self, line, variables):
        exec(line, {"np": np}, variables)

    def add_line(self):
        name = self.name()
        kinds = [self.arithmetic] * 4 + [self.layout] * 4 + [self.update] * 3 + [self.reduction]
        kind = self.pick(kinds + [self.cut] * self.may_cut)
        line = kind(name, self.variables[name])
        target = name if kind == self.update else f"v{len(self.lines)}"
        line = line if kind == self.update else f"{target} = {line}"
        try:
            trial = {key: copy.copy(x) for key, x in self.variables.items()}
            self.run(line, trial)
            if trial[target].size > 5000 or trial[target].ndim > 6:
                return
            self.run(line, self.variables)
        except (ValueError, TypeError, IndexError, OverflowError, AttributeError):
            return
        self.lines.append(line)

    def rounded(self):
        """An expression that is well conditioned, but not exact."""
        name = self.name()
        x = self.variables[name]
        if x.dtype.kind not in "biuf":
            forms = [f"{name} * {name}[..., None].T.mean()", f"{name} / (2 - 1j)", f"abs({name})"]
            return self.pick(forms[1:]) if np.isfinite(x).all() and (abs(x) < 1e4).all() else name
        small = f"np.clip({name}.astype('{self.pick(['f', 'd'])}'), -9, 9)"
        word, axes = self.pick(["sum", "mean", "var", "std"]), self.axes(x)
        return self.pick(
            [
                f"np.{self.pick(ROUNDED)}({name})",
                f"np.{self.pick(['arctan2', 'hypot', 'logaddexp'])}({small}, 0.5)",
                f"abs({small}) ** {self.pick([0.8, 3, -1, 0.5])}",
                f"np.{word}(abs({small}), {axes})",
                f"np.linalg.norm({small}, axis={self.axis(x)})",
                f"np.vdot({small}, {small})",
            ]
        )

    def program(self):
        """The source of f(a, b, c, d), and how many of its results are exact."""
        count = self.pick([3, 8, 15, 30, 60])
        for _ in range(4 * count):
            if len(self.lines) < count:
                self.add_line()
        exact = [self.name() for _ in range(self.pick([1, 2, 5]))]
        lines = [*self.lines, f"return {', '.join(exact)}, {self.rounded()}"]
        return "def f(a, b, c, d):\n" + "".join(f"    {line}\n" for line in lines)


def outcome(source, seed, decorate):
    """The results, and then the inputs as the program has left them."""
    inputs = make_inputs(seed)
    scope = {"np": np, "g": inputs["g"], "h": inputs["h"]}
    exec(source.replace("\n", "\n    global g, h\n", 1), scope)
    return [*decorate(scope["f"])(*(inputs[name] for name in "abcd")), *inputs.values()]


def check(seed, on):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        source = Writer(seed).program()
        wanted = outcome(source, seed, lambda f: f)
        try:
            got = outcome(source, seed, gpud.function(on=on))
            for place, (x, y) in enumerate(zip(got, wanted, strict=True)):
                assert (type(x), x.dtype, x.shape) == (type(y), y.dtype, y.shape), (place, x, y)
                assert x.flags.c_contiguous or place >= len(got) - 6, place
                if place == len(got) - 7 and x.dtype.kind in "fc":
                    error = 32 * np.finfo(x.dtype).eps
                    np.testing.assert_allclose(x, y, error, error, err_msg=f"result {place}")
                else:
                    np.testing.assert_array_equal(x, y, f"result {place}")
        except Exception as error:
            layouts = {name: (x.dtype.name, x.shape) for name, x in make_inputs(seed).items()}
            error.add_note(f"seed {seed}, with {layouts}:\n{source}")
            raise


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    for seed in range(first, first + count):
        check(seed, sys.argv[3] if len(sys.argv) > 3 else "local")
