"""gpud.Chain."""

import pickle

import gpud
import numpy as np
import pytest

SHIFT = np.float32([1, 0, 1, 0, 1, 0, 0, 0])


def test_a_chain_equals_its_steps_and_can_run_again():
    masks = np.eye(5, 7, dtype=np.uint8).T
    chain = gpud.Chain()
    shape = [4, 6]
    moved = chain.projective_transform(masks, transforms=SHIFT, output_shape=shape)
    shape[0] = 9
    distances = chain.step("euclidean_distance_transform", moved, dtype=float)
    assert (distances.shape, distances.dtype) == ((4, 6), np.float64)
    for _ in range(2):
        masks[:] = 1 - masks
        want = gpud.projective_transform(masks, SHIFT, output_shape=(4, 6))
        want = gpud.euclidean_distance_transform(want, dtype=float), want
        np.testing.assert_equal(chain.run(distances, moved), want)
        assert gpud.last_call().reason == "asked"
        out = np.zeros((4, 6))
        assert chain.submit(distances, out=out).result() is out and np.array_equal(out, want[0])
    again, value = pickle.loads(pickle.dumps((chain, distances)))
    np.testing.assert_equal(again.run(value), want[0])


def test_only_the_steps_that_are_needed_run():
    chain = gpud.Chain()
    tokens, labels = chain.skip_gram([1, 2], max_skips=1)
    out_of_range = chain.embedding_bag([[7]], np.ones((2, 2)))
    assert [x.tolist() for x in chain.run(labels, tokens)] == [[2, 1], [1, 2]]
    with pytest.raises(gpud.InvalidError, match="7"):
        chain.run(out_of_range)


def test_mistakes():
    chain = gpud.Chain()
    value, foreign = chain.gelu(1.0), gpud.Chain().gelu(1.0)
    for mistake, cause in [
        (lambda: chain.gelu(1), "int64"),
        (lambda: chain.gelu(value, on="gpu"), '"on"'),
        (lambda: chain.step("gelo", value), 'did you mean "gelu"'),
        (lambda: chain.step("gelu", *[value] * 17), "17 inputs"),
        (lambda: chain.gelu(foreign), "another chain"),
        (lambda: chain.run(foreign), "not a value of this chain"),
        (lambda: chain.run(np.ones(1)), "not a value of this chain"),
        (lambda: chain.run(value, value), "twice"),
        (chain.run, "at least one"),
        (lambda: gpud.gelu(value), "has no data"),
    ]:
        with pytest.raises(gpud.InvalidError, match=cause):
            mistake()
    assert not hasattr(chain, "gelo") and chain.run(value) == gpud.gelu(1.0)
    for _ in range(64):
        value = chain.gelu(value)
    with pytest.raises(gpud.Error, match="64"):
        chain.run(value)


def test_one_upload_and_one_download(gpu_daemon, monkeypatch):
    monkeypatch.setenv("GPUD_SOCKET", str(gpu_daemon.socket))
    x = np.linspace(-3, 3, 4096, dtype=np.float32)
    chain = gpud.Chain(on="gpu")
    value = chain.gelu_grad(chain.gelu(chain.gelu(x)), x)
    chain.run(value)
    before = gpu_daemon.simgpu_counters()
    got = chain.run(value)
    after = gpu_daemon.simgpu_counters()
    np.testing.assert_allclose(got, gpud.gelu_grad(gpud.gelu(gpud.gelu(x)), x), atol=1e-4)
    assert [after[name] - before[name] for name in ("uploads", "downloads")] == [1, 1]
    assert after["upload_bytes"] - before["upload_bytes"] < 2 * x.nbytes


def test_values_can_be_found_in_lists_and_tested_for_none():
    chain = gpud.Chain()
    first, second, longer = (chain.gelu(np.ones(length)) for length in (3, 3, 4))
    foreign = gpud.Chain().gelu(np.ones(3))
    assert first
    assert [None, "text", foreign, longer, second, first].index(first) == 5
    assert first != second
    assert chain.run(first == second).tolist() == [True] * 3


def test_values_can_be_found_in_lists_with_numpy_1(script):
    script("""
        np.__version__ = "1.24.0"
        chain = gpud.Chain(on="local")
        first, second = chain.gelu(1.0), chain.gelu(1.0)
        assert [second, first].index(first) == 1 and first != second and first == first
        assert "NumPy 2" in refusal(gpud.Error, lambda: first + second)
    """)


def test_a_list_may_change_after_numpy_was_given_it():
    chain, x = gpud.Chain(), np.arange(50.0, 56).reshape(2, 3)
    value = chain.gelu(x)
    axes, pieces = [1, 0], [value, value]
    turned, joined = np.transpose(value, axes=axes), np.concatenate(pieces)
    axes.reverse()
    pieces.pop()
    np.testing.assert_equal(chain.run(turned, joined), (x.T, np.concatenate([x, x])))


def test_a_value_has_a_length_and_a_chain_lists_its_operators():
    chain = gpud.Chain()
    assert len(chain.gelu(np.ones((2, 3)))) == 2 and chain.gelu(np.ones(0))
    with pytest.raises(TypeError, match="rank 0"):
        len(chain.gelu(1.0))
    assert {"run", *gpud.ops()} <= set(dir(chain))
