"""Addons' skip-gram sampling."""

import tensorflow as _tf

from . import _bridge, _symbolic
from ._bridge import Tensor as _Tensor

__all__ = ["skip_gram_sample"]


def _check_vocabulary(
    table: _Tensor, min_count: _Tensor, subsampling: _Tensor, corpus_size: _Tensor
) -> None:
    if table is None and any(x is not None for x in (min_count, subsampling, corpus_size)):
        raise ValueError(
            "skip_gram_sample: vocab_min_count, vocab_subsampling and corpus_size need a "
            "vocab_freq_table"
        )
    if table is not None and not isinstance(table, _tf.lookup.StaticHashTable):
        raise ValueError(
            f"skip_gram_sample: vocab_freq_table is a {type(table).__name__}; it must be a "
            "tf.lookup.StaticHashTable"
        )
    if (subsampling is None) != (corpus_size is None):
        raise ValueError(
            f"skip_gram_sample: vocab_subsampling is {subsampling} and corpus_size is "
            f"{corpus_size}; give both or neither"
        )
    known = _tf.get_static_value(subsampling) if _tf.is_tensor(subsampling) else subsampling
    if known is not None and not 0 <= known <= 1:
        raise ValueError(f"skip_gram_sample: vocab_subsampling is {known}; it must be from 0 to 1")


def _subsample(tokens: _Tensor, counts: _Tensor, threshold: _Tensor, seed: int | None) -> _Tensor:
    """Drops frequent tokens at random, by word2vec's rule. A threshold of 0 keeps all."""
    rarity = threshold / _tf.cast(counts, _tf.float64)
    draws = _tf.random.uniform(_tf.shape(counts), dtype=_tf.float64, seed=seed)
    return _tf.boolean_mask(tokens, (draws <= _tf.sqrt(rarity) + rarity) | _tf.equal(threshold, 0))


@_symbolic.on_gpud
def skip_gram_sample(
    input_tensor: _Tensor,
    min_skips: _Tensor = 1,
    max_skips: _Tensor = 5,
    start: _Tensor = 0,
    limit: _Tensor = -1,
    emit_self_as_target: _Tensor = False,
    vocab_freq_table: _tf.lookup.StaticHashTable | None = None,
    vocab_min_count: _Tensor | None = None,
    vocab_subsampling: _Tensor | None = None,
    corpus_size: _Tensor | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> tuple[_Tensor, _Tensor]:
    """Pairs each token of a vector, of any dtype, with its neighbours in a random window.

    Gives (tokens, labels). With a table of counts, tokens that it lacks or that are rarer than
    `vocab_min_count` are dropped first, and frequent ones are thinned by `vocab_subsampling`.
    Every call draws new windows; `seed` and tf.random.set_seed work as for tf.random.uniform.
    """
    _check_vocabulary(vocab_freq_table, vocab_min_count, vocab_subsampling, corpus_size)
    with _tf.name_scope(name or "skip_gram_sample"):
        tokens = _tf.convert_to_tensor(input_tensor)
        if not _tf.executing_eagerly():
            _bridge.check_rank("skip_gram_sample: input_tensor", tokens, 1)
        if vocab_freq_table is not None:
            tokens = _tf.ensure_shape(tokens, [None])
            counts = vocab_freq_table.lookup(tokens)
            is_kept = _tf.not_equal(counts, vocab_freq_table.default_value)
            if vocab_min_count is not None:
                is_kept &= counts >= _bridge.cast(vocab_min_count, counts.dtype)
            tokens, counts = _tf.boolean_mask(tokens, is_kept), _tf.boolean_mask(counts, is_kept)
            if vocab_subsampling is not None:
                share, size = (
                    _bridge.cast(x, _tf.float64) for x in (vocab_subsampling, corpus_size)
                )
                tokens = _subsample(tokens, counts, share * size, seed)

        given = {"min_skips": min_skips, "max_skips": max_skips, "start": start, "limit": limit}
        attrs = {key: _bridge.integers(f"skip_gram_sample: {key}", x) for key, x in given.items()}
        attrs["emit_self_as_target"] = _bridge.cast(emit_self_as_target, _tf.bool)
        attrs["seed"] = _tf.random.uniform([], maxval=_tf.int64.max, dtype=_tf.int64, seed=seed)

        # The operator takes integers, so other tokens are paired by position.
        is_direct = tokens.dtype in (_tf.int16, _tf.int32, _tf.int64)
        vector = (
            tokens if is_direct else _tf.reshape(_tf.range(_tf.size(tokens)), _tf.shape(tokens))
        )
        centres, labels = _bridge.run(
            "skip_gram", [vector], [vector.dtype] * 2, [[None]] * 2, **attrs
        )
        if is_direct:
            return centres, labels
        tokens = _tf.ensure_shape(_tf.stop_gradient(tokens), [None])
        return _tf.gather(tokens, centres), _tf.gather(tokens, labels)
