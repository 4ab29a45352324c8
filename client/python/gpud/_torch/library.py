"""Registers operators with torch.library, from their schemas.

A built-in operator is torch.ops.gpud.NAME and a pack's is torch.ops.gpud_packs.NAME, so a saved
model keeps its meaning when a pack or a new release takes a name. Each is registered when it is
first looked up, because packs come with the environment and the daemon, which may not be set yet.
"""

import os
import threading
from collections.abc import Sequence
from typing import Any

import torch

from .. import _gpud, _operators
from .._errors import InvalidError
from .._job import given_inputs
from .._operators import _Attr, _Input, _Schema, _spelling
from . import adjoints, autograd, batching, derivatives, shapes
from .calls import OPTIONS, Call, Rule
from .grad_operators import rule_from_schemas
from .tensors import Tensor, dtype_name, numpy_dtype, to_array, to_tensor, torch_dtype

BUILTIN, PACKS = "gpud", "gpud_packs"

_libraries = {
    namespace: torch.library.Library(namespace, "FRAGMENT") for namespace in (BUILTIN, PACKS)
}
_registered: dict[tuple[str, str], "Operator | None"] = {}
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)

_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
_NARROW = (torch.float16, torch.bfloat16)


def attr_type(attr: _Attr) -> str:
    return {type(None): "SymInt[]", int: "SymInt"}.get(
        type(attr.default), type(attr.default).__name__
    )


class Operator:
    """A registered operator, and its kernels."""

    def __init__(self, namespace: str, name: str, op: str, schema: _Schema) -> None:
        """`name` is PyTorch's name for it, and `op` is gpud's, such as zoom or zoom.reference."""
        self.namespace, self.name, self.op, self.schema = namespace, name, op, schema
        self.builtin = op.partition(".")[0] if namespace == BUILTIN else None
        self._full_name = f"gpud.{op}" if self.builtin else op
        self._respelled = {
            _spelling(a.name): a.name for a in schema.attrs if _spelling(a.name) != a.name
        }
        self._has_one_output = len(schema.outputs) == 1
        self._rule: Rule | None = None
        self.derivatives = autograd.Derivatives(op, self._has_one_output, self._find_rule)
        self.overload = self._register()

    def _torch_schema(self) -> str:
        """As in gpud.run, None stands for an attribute's default.

        Attributes are keyword-only, so that an exported program holds them by name, and keeps its
        meaning when the operator gains an input or an attribute.
        """
        schema = self.schema
        arguments = [
            f"Tensor {_spelling(x.name)}"
            if i < schema.required_inputs
            else f"Tensor? {_spelling(x.name)}=None"
            for i, x in enumerate(schema.inputs)
        ]
        arguments += ["*"]
        arguments += [f"{attr_type(attr)}? {_spelling(attr.name)}=None" for attr in schema.attrs]
        arguments += ["str? on=None", "float? timeout=None"]
        outputs = (
            "Tensor[]" if schema.optional_outputs else ", ".join(["Tensor"] * len(schema.outputs))
        )
        return f"{self.name}({', '.join(arguments)}) -> ({outputs})"

    def _register(self) -> Any:
        library, qualified = _libraries[self.namespace], f"{self.namespace}::{self.name}"
        library.define(self._torch_schema(), tags=(torch.Tag.pt2_compliant_tag,))
        library.impl(self.name, self._kernel, "CompositeExplicitAutograd")
        library.impl(self.name, self._autograd_kernel, "Autograd")
        library.impl(self.name, self._autocast_kernel, "AutocastCPU")
        torch.library.register_fake(qualified, self._fake_kernel, lib=library)
        # Before version 2.5, PyTorch loops by itself.
        if hasattr(torch.library, "register_vmap"):
            torch.library.register_vmap(qualified, self._vmap_kernel, lib=library)
        return _Namespace.registered(self.namespace, self.name).default

    def _call(self, tensors: Sequence[Any], attrs: dict[str, Any]) -> Call:
        inputs = given_inputs(tensors)
        for index, x in enumerate(inputs):
            if x is None:
                raise InvalidError(f"{self.op}: input {index + 1} is None; it must be an array")
        return Call(self.overload, inputs, {name: x for name, x in attrs.items() if x is not None})

    def _packed(self, outputs: Sequence[Tensor]) -> Any:
        if self._has_one_output:
            return outputs[0]
        return list(outputs) if self.schema.optional_outputs else tuple(outputs)

    def _keywords(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not self._respelled:
            return attrs
        return {self._respelled.get(name, name): value for name, value in attrs.items()}

    def compute(self, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Tensor]:
        """Runs it, unseen by PyTorch. The inputs need not be tensors."""
        arrays = [to_array(self.op, index, x) for index, x in enumerate(inputs)]
        outputs = _gpud.run(self._full_name, *arrays, **self._keywords(attrs))
        return [to_tensor(y) for y in outputs] if type(outputs) is tuple else [to_tensor(outputs)]

    def _infer(
        self, layouts: list[tuple[Any, Any]], attrs: dict[str, Any]
    ) -> list[tuple[Any, Any]]:
        attrs = dict(self._keywords(attrs))
        on, timeout = (attrs.pop(option, None) for option in OPTIONS)
        trial = _gpud.request("local" if self.builtin else on, timeout)
        inputs = [trial.declare(shape, numpy_dtype(dtype)) for shape, dtype in layouts]
        found = map(trial.layout, trial.step(self._full_name, inputs, attrs))
        return [(shape, torch_dtype(dtype)) for shape, dtype in found]

    def check(self, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> None:
        """Refuses a call as the operator would, without reading the inputs' values."""
        shapes.check(self._infer, Call(self.overload, inputs, attrs))

    def _find_rule(self) -> Rule | None:
        """A pack's operator never gets a built-in's gradient, nor the other way round. A rule that
        is missing may yet come with the daemon."""
        if self._rule is None and self.builtin:
            self._rule = derivatives.builtin_rule(self.builtin)
        if self._rule is None and (
            grad := find(self.namespace, f"{self.op.partition('.')[0]}_grad")
        ):
            self._rule = rule_from_schemas(self.schema, grad.schema, grad.overload)
        return self._rule

    def _kernel(self, /, *tensors: Any, **attrs: Any) -> Any:
        call = self._call(tensors, attrs)
        return self._packed(self.compute(call.inputs, call.attrs))

    def _fake_kernel(self, /, *tensors: Any, **attrs: Any) -> Any:
        rule = shapes.RULES.get(self.builtin or "")
        return self._packed(shapes.fake_outputs(self._infer, rule, self._call(tensors, attrs)))

    def _autograd_kernel(self, /, *tensors: Any, **attrs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = self.overload(*tensors, **attrs)
        outputs = [result] if self._has_one_output else result
        return self._packed(autograd.record(self.derivatives, self._call(tensors, attrs), outputs))

    def _vmap_kernel(self, info: Any, dims: Sequence[Any], /, *tensors: Any, **attrs: Any) -> Any:
        call = self._call(tensors, attrs)
        result = batching.run(
            self.builtin, call, dims, info.batch_size, lambda item: shapes.check(self._infer, item)
        )
        return result, 0 if self._has_one_output else self._packed([0] * len(result))

    def _autocast_kernel(self, /, *tensors: Any, **attrs: Any) -> Any:
        """16-bit floats stay so where the operator takes them and meets no wider ones. Otherwise
        they become float32."""
        call = self._call(tensors, attrs)
        pairs = list(zip(call.inputs, self.schema.inputs, strict=False))

        def cast(x: Tensor, operand: _Input) -> Tensor:
            name = dtype_name(x.dtype)
            peers = [y for y, other in pairs if y.is_floating_point() and name in other.dtypes]
            if x.dtype not in _NARROW or (
                name in operand.dtypes and all(y.dtype == x.dtype for y in peers)
            ):
                return x
            return x.float() if "float32" in operand.dtypes else x

        with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
            return call.again(*(cast(*pair) for pair in pairs))


class _Adjoint(Operator):
    """See adjoints.py."""

    def __init__(self, name: str, forward: Operator) -> None:
        self._forward = forward
        schema = forward.schema
        inputs = [schema.inputs[0]._replace(name="grad"), *schema.inputs]
        super().__init__(
            BUILTIN,
            name,
            name,
            schema._replace(inputs=inputs, required_inputs=schema.required_inputs + 1),
        )

    def compute(self, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Tensor]:
        call = Call(self._forward.overload, inputs[1:], attrs)
        return [adjoints.run(self._forward.op, call, inputs[0])]

    def _fake_kernel(self, /, *tensors: Any, **attrs: Any) -> Any:
        return tensors[1].new_empty(tensors[1].shape)


def _pack_schema(op: str) -> _Schema | None:
    is_shadowed = _operators.builtin_schema(op) is None or f"gpud.{op}" in _operators.ops()
    return _operators.find_schema(op) if is_shadowed else None


def _make(namespace: str, name: str) -> Operator | None:
    base, _, variant = name.rpartition("__")
    if variant == "adjoint" and namespace == BUILTIN and base in adjoints.ADJOINTS:
        forward = find(namespace, base)
        return forward and _Adjoint(name, forward)
    if base and variant in ("reference", "cpu") and (plain := find(namespace, base)):
        return Operator(namespace, name, f"{base}.{variant}", plain.schema)
    schema = _operators.builtin_schema(name) if namespace == BUILTIN else _pack_schema(name)
    return schema and Operator(namespace, name, name, schema)


def find(namespace: str, name: str) -> Operator | None:
    """Registers the operator if that is still to be done."""
    with _lock:
        if (key := (namespace, name)) not in _registered:
            _registered[key] = None  # PyTorch looks the name up while it is being defined.
            try:
                _registered[key] = _make(namespace, name)
            finally:
                if _registered[key] is None:
                    del _registered[key]
        return _registered.get(key)


def resolve(op: str, on: Any) -> Operator:
    """The operator that gpud.run means by a name."""
    _gpud.describe(op, on)  # This waits for a daemon that is starting, and refuses other names.
    plain = op.removeprefix("gpud.")
    name = plain.replace(".", "__")
    found = (plain == op and find(PACKS, name)) or find(BUILTIN, name)
    if not found:
        raise InvalidError(f"there is no operator {op!r}; the daemon that had it has left")
    return found


_Base: Any = type(torch.ops.gpud)


class _Namespace(_Base):  # type: ignore[misc]
    """torch.export.load looks operators up as attributes."""

    __module__ = _Base.__module__  # Saved graphs name their operators by it.

    @staticmethod
    def registered(namespace: str, name: str) -> Any:
        return _Base.__getattr__(getattr(torch.ops, namespace), name)

    def __getattr__(self, name: str) -> Any:
        if name[:1].islower():
            find(self.name, name)
        return super().__getattr__(name)


for _namespace in _libraries:
    getattr(torch.ops, _namespace).__class__ = _Namespace
