"""The forms that a batch may take, and the messages for those it may not."""

import numpy as np
import pytest

from seqyard import InputError
from seqyard.data.shapes import Shapes
from seqyard.plugin.contract import to_batch

X = np.ones((2, 3, 4), "float32")
IDS = np.array([[2, 0, -1], [1, -1, -1]])
PLACES = np.stack([IDS, np.where(IDS == 2, -1, IDS)], axis=-1)


def one_hot(ids):
    return (ids[..., None] == np.arange(3)).astype("float32")


@pytest.mark.parametrize(
    ("y", "mask", "wanted"),
    [
        (IDS, IDS >= 0, IDS),
        (IDS, None, IDS),
        (IDS.tolist(), None, IDS),
        (np.where(IDS < 0, np.nan, IDS), IDS >= 0, IDS),
        (IDS[..., None], IDS >= 0, IDS),
        (one_hot(IDS), IDS >= 0, IDS),
        (one_hot(IDS), None, IDS),
        (one_hot(IDS).astype(int), None, IDS),
        (PLACES, PLACES >= 0, PLACES),
        (PLACES, None, PLACES),
        (one_hot(PLACES), PLACES >= 0, PLACES),
        (one_hot(PLACES), None, PLACES),
        (one_hot(PLACES).reshape(2, 3, 6), PLACES >= 0, PLACES),
    ],
)
def test_every_form_of_labels_gives_the_same_ids(y, mask, wanted):
    batch = to_batch(({"inputs": X, "target_mask": mask, "note": "ignored"}, y))
    assert batch.labels.tolist() == wanted.reshape(2, 3, -1).tolist()
    assert (batch.mask == (batch.labels >= 0)).all()
    assert batch.has_places == (wanted.ndim == 3)


def test_seq_length_sets_the_default_mask_and_clears_the_padding():
    inputs = X.copy()
    inputs[1, 1:] = np.nan
    batch = to_batch(({"inputs": inputs, "seq_length": [3, 1]}, np.ones((2, 3), int)))
    assert batch.mask[..., 0].tolist() == batch.inputs[..., 0].tolist() == [[1, 1, 1], [1, 0, 0]]
    assert np.isnan(inputs[1, 1:]).all()


def test_a_model_is_not_told_which_places_are_scored():
    batch = to_batch(({"inputs": X, "target_mask": PLACES >= 0}, PLACES))
    assert set(batch.features()) == {"inputs", "seq_length", "asked"}
    assert batch.features()["asked"][0].tolist() == [[True, True], [True, True], [False, False]]


@pytest.mark.parametrize(
    ("features", "y", "message"),
    [
        (
            {"inputs": X[..., 0]},
            IDS,
            "'inputs' has the shape [2, 3] (float32); wanted floats [B, T, F] or integer",
        ),
        ({"inputs": X[:, :0]}, IDS, "'inputs' has the shape [2, 0, 4]"),
        ({"inputs": [[1, 2], [3]]}, IDS, "'inputs' has rows of different lengths"),
        ({"inputs": [["a"]]}, IDS, "'inputs' should be an array of numbers"),
        ({"x": X}, IDS, "no 'inputs'; found ['x']"),
        (X, IDS, "features as a dict"),
        ({"inputs": X, "mask": IDS}, IDS, "Did you mean 'target_mask'?"),
        ({"inputs": X, "seq_lengths": [1, 1]}, IDS, "Did you mean 'seq_length'?"),
        (
            {"inputs": X, "seq_length": [[3], [3]]},
            IDS,
            "'seq_length' has the shape [2, 1] (int64); wanted [B] = [2]",
        ),
        ({"inputs": X, "seq_length": [3, 4]}, IDS, "'seq_length' is 4 for example 1; wanted 0 to T = 3"),
        ({"inputs": X, "difficulty": 3}, IDS, "'difficulty' has the shape [] (int64); wanted [B] = [2]"),
        (
            {"inputs": X, "target_mask": IDS.T},
            IDS,
            "'target_mask' has the shape [3, 2] (int64); wanted [B, T] = [2, 3]",
        ),
        ({"inputs": X, "target_mask": IDS >= 0, "seq_length": [1, 1]}, IDS, "scores step 1 of example 0"),
        (
            {"inputs": X},
            IDS[:, :2],
            "'y' has the shape [2, 2] (int64); wanted class ids [2, 3] or one-hot rows [2, 3, C]",
        ),
        ({"inputs": X}, IDS[:, 0], "'y' has the shape [2]"),
        ({"inputs": X}, IDS + 0.5, "'y' should hold whole 32-bit numbers; found 2.5"),
        ({"inputs": X, "target_mask": PLACES >= 0}, one_hot(IDS), "flattened to [2, 3, 2*C]"),
        (
            {"inputs": X, "target_mask": PLACES >= 0},
            IDS,
            "'y' has the shape [2, 3] (int64); wanted class ids [2, 3, 2]",
        ),
        ({"inputs": X}, one_hot(PLACES).reshape(2, 3, 6), "give a 'target_mask' of [B, T, K]"),
    ],
)
def test_a_broken_batch_names_the_feature_and_both_shapes(features, y, message):
    with pytest.raises(InputError) as error:
        to_batch((features, y))
    assert message in str(error.value)


def test_shapes_are_read_from_the_batches_unless_stated():
    sample = [to_batch(({"inputs": [[top, 0, 0], [0, 0, 0]]}, IDS * (top > IDS))) for top in (1, 6)]
    assert Shapes.read(sample, None, None) == Shapes(None, 7, 1, 3, has_gaps=True, steps=3)
    assert Shapes.read(sample, 20, 9) == Shapes(None, 20, 1, 9, has_gaps=True, steps=3)
    with pytest.raises(InputError, match=r"token id 6; the model was built for 0 to 1.*vocab_size"):
        Shapes.read(sample[:1], None, None).require(sample[1])
