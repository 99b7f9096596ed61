"""Attention on NumPy arrays."""

import numpy as np
import pytest

from support import assert_near
from wgpu_attention import attention

X = np.random.default_rng(0).standard_normal((2, 2, 20, 8), np.float32)


def formula(q, k, v, is_visible=True):
    q, k, v = (np.asarray(array, np.float64) for array in (q, k, v))
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])) * is_visible
    return weights @ v / weights.sum(-1, keepdims=True), np.log(weights.sum(-1))


def unaligned(array):
    records = np.zeros(array.shape[:-1], [("pad", np.uint8), ("row", np.float32, array.shape[-1])])
    records["row"] = array
    return records["row"]


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x[0], id="three axes"),
        pytest.param(lambda x: x[0, 0], id="two axes"),
        pytest.param(lambda x: x.swapaxes(1, 2), id="transposed"),
        pytest.param(lambda x: x[:, :, ::3], id="gaps"),
        pytest.param(lambda x: x[::-1, :, ::-1, ::-1], id="reversed"),
        pytest.param(lambda x: x[:1][::-1], id="one reversed item"),
        pytest.param(lambda x: np.broadcast_to(x[:1, :, 2:], (3, 2, 18, 8)), id="broadcast"),
        pytest.param(np.asfortranarray, id="column-major"),
        pytest.param(unaligned, id="unaligned"),
        pytest.param(lambda x: x.astype(">f4"), id="big-endian"),
        pytest.param(lambda x: x.astype(np.float64), id="float64"),
        pytest.param(lambda x: x.tolist(), id="lists"),
        pytest.param(lambda x: x[:0], id="no items"),
    ],
)
def test_arrays_of_any_form(view):
    x = view(X)
    results = attention(x, x, x, return_lse=True)
    for found, expected in zip(results, formula(x, x, x), strict=True):
        assert found.dtype == np.float32
        assert_near(found, expected, 5e-5)


def test_float16_of_an_odd_size():
    x = X[0, 0, :5, :3].astype(np.float16)
    output = attention(x, x, x)
    assert output.dtype == np.float16
    assert_near(output, formula(x, x, x)[0], 2e-3)


def test_settings_may_be_numpy_values_tuples_and_ranges():
    window = {"type": "window", "left": np.int64(2), "right": 0}
    i, j = np.indices((20, 20))
    in_window = (i - 2 <= j) & (j <= i)
    assert_near(attention(X, X, X, pattern=window), formula(X, X, X, in_window)[0], 5e-5)
    expected = formula(X, X, X, in_window | (i < 2) | (j < 2))[0]
    for tokens in range(2), (0, 1), np.arange(2), [np.int32(0), np.int32(1)]:
        pattern = window, {"type": "global", "tokens": tokens}
        assert_near(attention(X, X, X, pattern=pattern, causal=np.False_), expected, 5e-5)


def test_a_row_that_sees_no_key_gives_zeros():
    output, lse = attention(X, X[:, :, :0], X[:, :, :0], return_lse=True)
    assert output.shape == X.shape and not output.any() and np.isneginf(lse).all()


def test_dropout_follows_its_seed_and_is_otherwise_drawn_anew():
    def dropped(seed):
        return attention(X, X, X, dropout=0.5, seed=seed)

    assert np.array_equal(dropped(2**64 - 1), dropped(2**64 - 1))
    assert not np.array_equal(dropped(1), dropped(2))
    assert not np.array_equal(dropped(None), dropped(None))


T5 = {"type": "t5", "bidirectional": True, "max_distance": 20}


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"q": X[0, 0, 0]}, ValueError, "wrong shape for q"),
        ({"v": X[None]}, ValueError, "wrong shape for v"),
        ({"k": X[..., :4]}, ValueError, "wrong shape for k"),
        ({"k": None}, TypeError, "for k"),
        ({"q": X.astype(int)}, TypeError, "for q: .* int64"),
        ({"q": X.astype(np.int8)}, TypeError, "for q"),
        ({"v": X.astype(complex)}, TypeError, "for v"),
        ({"bias": np.ones((20, 20), bool)}, TypeError, "for bias"),
        ({"bias": np.ones((1, 1, 1, 20, 20))}, ValueError, "for bias"),
        ({"bias": [[1.0], []]}, TypeError, "^bias"),
        ({"scale": float("nan")}, ValueError, "^scale: "),
        ({"scale": object()}, ValueError, "^scale: "),
        ({"causal": "yes"}, ValueError, "^causal: "),
        ({"dropout": 1.5}, ValueError, "dropout"),
        ({"dropout": 0.5, "seed": -1}, ValueError, "seed"),
        ({"pattern": {"type": "windw"}}, ValueError, 'pattern.* "window"'),
        ({"pattern": {"type": "window", "left": -1, "right": 0}}, ValueError, r"\[0\].left"),
        ({"pattern": {"type": "mask"}}, ValueError, "^mask: "),
        ({"position": "alibi"}, ValueError, "^position: "),
        ({"position": T5}, ValueError, "^t5_table: "),
        ({"t5_table": np.ones((8, 2))}, ValueError, "^t5_table: "),
        ({"keymask": np.ones((2, 20))}, ValueError, 'keymask.* "key_mask"'),
        ({"key_mask": -np.ones((2, 20))}, ValueError, "^key_mask: "),
        ({"padded_lengths": [20, 21]}, ValueError, "^padded_lengths: "),
        ({"grad_output": X}, ValueError, "^grad_output: "),
    ],
)
def test_a_wrong_argument_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        attention(**({"q": X, "k": X, "v": X} | arguments))
