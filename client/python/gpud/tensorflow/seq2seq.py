"""The last step of Addons' beam search."""

import tensorflow as _tf

from .. import _gpud
from . import _bridge, _symbolic
from ._bridge import Tensor as _Tensor

__all__ = ["gather_tree"]


@_symbolic.on_gpud
def gather_tree(
    step_ids: _Tensor, parent_ids: _Tensor, max_sequence_lengths: _Tensor, end_token: _Tensor
) -> _Tensor:
    """Rebuilds whole beams from each step's int32 tokens and parents, both [time, batch, beam]."""
    steps, parents, lengths = (
        _tf.convert_to_tensor(x, dtype_hint=_tf.int32)
        for x in (step_ids, parent_ids, max_sequence_lengths)
    )
    tensors = [steps, parents, lengths, _bridge.integers("gather_tree: end_token", end_token)]
    return _bridge.call(
        "gather_tree",
        lambda *arrays: _gpud.run("gather_tree", *arrays[:3], end_token=arrays[3]),
        tensors,
        _tf.int32,
        lambda: steps.shape.with_rank(3).merge_with(parents.shape),
    )
