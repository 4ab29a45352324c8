"""Addons' layers, for Keras. They are saved under Addons' names, with the same configurations."""

# TensorFlow is optional, so the checker takes its classes for Any.
# mypy: disable-error-code=misc

import numbers as _numbers
from typing import Any as _Any

import tensorflow as _tf

from . import _bridge, _symbolic
from . import activations as _activations
from ._bridge import Tensor as _Tensor

__all__ = ["GELU", "CorrelationCost", "EmbeddingBag"]

_keras = _tf.keras
_saved_as_addons = _keras.utils.register_keras_serializable(package="Addons")


def _integer(what: str, value: _Any, least: int) -> int:
    if not isinstance(value, _numbers.Integral):
        raise TypeError(f"{what} is {value!r}; it must be an integer")
    if int(value) < least:
        raise ValueError(f"{what} is {value}; it must be at least {least}")
    return int(value)


@_saved_as_addons
class GELU(_tf.keras.layers.Layer):
    """The Gaussian error linear unit, in stock TensorFlow; the tanh form by default."""

    def __init__(self, approximate: bool = True, **kwargs: _Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.approximate = approximate

    def call(self, inputs: _Tensor) -> _Tensor:
        return _activations.gelu(inputs, self.approximate)

    def compute_output_shape(self, input_shape: _Any) -> _Any:
        return input_shape

    def get_config(self) -> dict[str, _Any]:
        return {**super().get_config(), "approximate": self.approximate}


@_saved_as_addons
class CorrelationCost(_tf.keras.layers.Layer):
    """FlowNet's cost volume of a list of two feature maps; see gpud.correlation_cost."""

    def __init__(
        self,
        kernel_size: int,
        max_displacement: int,
        stride_1: int,
        stride_2: int,
        pad: int,
        data_format: str,
        **kwargs: _Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False
        self.kernel_size = _integer("CorrelationCost: kernel_size", kernel_size, 1)
        self.max_displacement = _integer("CorrelationCost: max_displacement", max_displacement, 0)
        self.stride_1 = _integer("CorrelationCost: stride_1", stride_1, 1)
        self.stride_2 = _integer("CorrelationCost: stride_2", stride_2, 1)
        self.pad = _integer("CorrelationCost: pad", pad, 0)
        formats = ("channels_last", "channels_first")
        _bridge.check_choice("CorrelationCost: data_format", data_format, *formats)
        self.data_format = data_format

    def _attrs(self) -> dict[str, _Any]:
        names = ("kernel_size", "max_displacement", "stride_1", "stride_2", "pad", "data_format")
        return {name: getattr(self, name) for name in names}

    def _output_length(self, length: int | None) -> int | None:
        if length is None:
            return None
        least = 2 * (self.max_displacement + self.kernel_size // 2 - self.pad) + 1
        if length < least:
            raise ValueError(
                f"CorrelationCost: the inputs have a side of {length}; with this max_displacement, "
                f"kernel_size and pad it must be at least {least}"
            )
        return (length - least) // self.stride_1 + 1

    @staticmethod
    def _check_pair(inputs: _Any) -> None:
        if not isinstance(inputs, list | tuple) or len(inputs) != 2:
            raise ValueError("CorrelationCost takes a list of two tensors")

    def compute_output_shape(self, input_shape: _Any) -> tuple[int | None, ...]:
        self._check_pair(input_shape)
        a, b = map(_tf.TensorShape, input_shape)
        if not a.is_compatible_with(b) or not {a.rank, b.rank} <= {4, None}:
            raise ValueError(f"CorrelationCost: the inputs are {a} and {b}; give one 4-D shape")
        count, *lengths = a.merge_with(b).with_rank(4).as_list()
        displacements = (2 * (self.max_displacement // self.stride_2) + 1) ** 2
        if self.data_format == "channels_first":
            return (count, displacements, *map(self._output_length, lengths[1:]))
        return (count, *map(self._output_length, lengths[:2]), displacements)

    @_symbolic.plain_python
    def call(self, inputs: list[_Tensor]) -> _Tensor:
        self._check_pair(inputs)
        pair = [_tf.convert_to_tensor(x) for x in inputs]
        output = _bridge.run(
            "correlation_cost",
            [_bridge.cast(x, _tf.float32) for x in pair],
            _tf.float32,
            lambda: self.compute_output_shape([x.shape for x in pair]),
            **self._attrs(),
        )
        return _bridge.cast(output, self.compute_dtype)

    def get_config(self) -> dict[str, _Any]:
        return {**super().get_config(), **self._attrs()}


def _ragged_bags(indices: _Tensor, table: _Tensor, weights: _Any, combiner: str) -> _Tensor:
    """In stock ops, since gpud's operator would need every bag padded to the longest."""
    _bridge.check_rank("EmbeddingBag: indices", indices, 2)
    dtype = _tf.float64 if table.dtype == _tf.float64 else _tf.float32
    rows = _tf.cast(_tf.gather(table, _tf.cast(indices.values, _tf.int64)), dtype)
    if weights is not None:
        if not isinstance(weights, _tf.RaggedTensor):
            raise TypeError("EmbeddingBag: indices is ragged, so weights must be too")
        _bridge.check_rank("EmbeddingBag: weights", weights, 2)
        splits = (_tf.cast(x.row_splits, _tf.int64) for x in (indices, weights))
        rule = "EmbeddingBag: each row of weights must be as long as that of indices"
        with _tf.control_dependencies([_tf.debugging.assert_equal(*splits, message=rule)]):
            rows *= _tf.cast(weights.values, dtype)[:, None]
    combine = (
        _tf.math.unsorted_segment_mean if combiner == "mean" else _tf.math.unsorted_segment_sum
    )
    return combine(rows, indices.value_rowids(), indices.nrows())


@_saved_as_addons
class EmbeddingBag(_tf.keras.layers.Layer):
    """The sum or mean of the rows of a table that each row of [B, L] indices names.

    Call it as layer(indices) or, for a sum, as layer(indices, weights). Both may be ragged.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: _Any = "uniform",
        embeddings_regularizer: _Any = None,
        embeddings_constraint: _Any = None,
        mask_zero: bool = False,
        combiner: str = "sum",
        **kwargs: _Any,
    ) -> None:
        # Under mixed precision Keras would round float indices, and convert the whole table.
        super().__init__(**{"autocast": False, **kwargs})
        self.supports_jit = False
        self.input_dim = _integer("EmbeddingBag: input_dim", input_dim, 1)
        self.output_dim = _integer("EmbeddingBag: output_dim", output_dim, 1)
        self.embeddings_initializer = _keras.initializers.get(embeddings_initializer)
        self.embeddings_regularizer = _keras.regularizers.get(embeddings_regularizer)
        self.embeddings_constraint = _keras.constraints.get(embeddings_constraint)
        self.mask_zero = self.supports_masking = mask_zero
        _bridge.check_choice("EmbeddingBag: combiner", str(combiner).lower(), "sum", "mean")
        self.combiner = combiner

    def build(self, input_shape: _Any) -> None:
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(self.input_dim, self.output_dim),
            initializer=self.embeddings_initializer,
            regularizer=self.embeddings_regularizer,
            constraint=self.embeddings_constraint,
            autocast=False,
        )
        self.built = True

    def compute_output_shape(self, input_shape: _Any) -> tuple[int | None, int]:
        shape = _tf.TensorShape(input_shape)
        if shape.rank not in (None, 2):
            raise ValueError(f"EmbeddingBag: indices has shape {shape}; its rank must be 2")
        return shape.with_rank(2).as_list()[0], self.output_dim

    @_symbolic.plain_python
    def call(self, indices: _Tensor, weights: _Tensor | None = None) -> _Tensor:
        combiner = self.combiner.lower()
        if weights is not None and combiner != "sum":
            raise RuntimeError(f"EmbeddingBag: combiner is {combiner!r}; weights need 'sum'")
        table = _tf.convert_to_tensor(self.embeddings)
        if isinstance(indices, _tf.RaggedTensor):
            return _bridge.cast(_ragged_bags(indices, table, weights, combiner), self.compute_dtype)
        indices = _tf.convert_to_tensor(indices)
        if indices.dtype not in (_tf.int32, _tf.int64):  # Keras's inputs are float by default.
            indices = _tf.cast(indices, _tf.int64)
        if table.dtype == _tf.bfloat16:
            table = _tf.cast(table, _tf.float32)
        output = _bridge.run(
            "embedding_bag",
            [indices, table] + ([] if weights is None else [_bridge.cast(weights, table.dtype)]),
            table.dtype,
            lambda: self.compute_output_shape(indices.shape),
            combiner=combiner,
        )
        return _bridge.cast(output, self.compute_dtype)

    def get_config(self) -> dict[str, _Any]:
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "embeddings_initializer": _keras.initializers.serialize(self.embeddings_initializer),
            "embeddings_regularizer": _keras.regularizers.serialize(self.embeddings_regularizer),
            "embeddings_constraint": _keras.constraints.serialize(self.embeddings_constraint),
            "mask_zero": self.mask_zero,
            "combiner": self.combiner,
        }
