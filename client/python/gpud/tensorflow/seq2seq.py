"""The last step of Addons' beam search."""

import tensorflow as _tf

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
    return _bridge.run(
        "gather_tree",
        [steps, parents, lengths],
        _tf.int32,
        lambda: steps.shape.with_rank(3).merge_with(parents.shape),
        end_token=_bridge.integers("gather_tree: end_token", end_token),
    )
