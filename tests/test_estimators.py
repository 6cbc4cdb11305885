"""The scikit-learn estimators."""

import pickle
import sys
import tempfile
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_validate

from seqyard import InputError
from seqyard.estimators import Classifier, Regressor
from support import slow

SMALL = {"model.units": 8, "optimizer.learning_rate": 0.05, "training.eval_every": 100}
WORDS = np.tile(["red", "green", "blue"], 20)
TEXTS = [f"{word} one number {number}" for number, word in enumerate(WORDS)]


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert not [
        path for path in tmp_path.iterdir() if not path.name.startswith(("__autograph", "__pycache__"))
    ]


def test_a_classifier_learns_labels_of_any_type_and_can_be_pickled():
    labels = pd.Series(WORDS).map({"red": 10, "green": -1, "blue": 2})
    unfitted = clone(Classifier(overrides=SMALL, random_state=1).set_params(steps=20))
    assert is_classifier(unfitted) and unfitted.get_params()["overrides"] == SMALL
    with pytest.raises(NotFittedError):
        unfitted.predict(TEXTS)
    model = unfitted.fit(pd.Series(TEXTS, index=range(60, 0, -1)), labels)
    assert model.classes_.tolist() == [-1, 2, 10] and model.score(TEXTS, labels) == 1
    assert (model.run_.settings.training.seed, model.run_.step) == (1, 20)
    shares = pickle.loads(pickle.dumps(model)).predict_proba(["blue", None, "red"])
    blue, red = (answers[0].score for answers in model.run_.answers(["blue", "red"]))
    assert [shares[0, 1], *shares[1], shares[2, 2]] == pytest.approx([blue, 1 / 3, 1 / 3, 1 / 3, red])
    assert shares.sum(axis=1) == pytest.approx(1)
    with pytest.raises(InputError, match="X should be 1 column"):
        model.predict([["red", "blue"]])


@pytest.mark.eager
@pytest.mark.filterwarnings("ignore:there are")
def test_labels_that_a_files_reader_would_merge_stay_apart_past_a_hundred():
    labels = ["a", "A", "#N/A", "1", "1.0", "x,y", "", *(f"c{number}" for number in range(100))]
    frame = pd.DataFrame({"question": [f"q{at}" for at in range(321)], "reply": "r"})
    model = Classifier(steps=1, overrides=SMALL).fit(frame, 3 * labels)
    assert model.classes_.tolist() == sorted(labels) and model.run_.preprocessor.two_texts
    assert (model.predict_proba(frame[:2]) > 0).sum(axis=1).tolist() == [107, 107]


@pytest.mark.eager
def test_a_regressor_answers_in_the_targets_units():
    values = pd.Series(WORDS).map({"red": 1000, "green": 2000, "blue": 3000})
    model = Regressor(steps=1, overrides=SMALL).fit(TEXTS, values)
    (best,) = next(model.run_.answers(["red"]))
    assert model.predict(["red", ""]).tolist() == [best.details["value"], 2000]
    assert 500 < best.details["value"] < 3500


@pytest.mark.eager
@pytest.mark.parametrize("shape", [slow((30, 12)), (30, 14, 12)])
def test_numeric_sequences_with_the_channels_first(shape):
    X, is_high = np.random.default_rng(0).normal(size=shape), np.arange(30) % 2 == 0
    X[is_high, ..., 4:8] += 5
    model = Classifier(overrides={"model.kernels": 16, "model.dilations": 2}).fit(X[:24], is_high[:24])
    assert len(model.run_.preprocessor.channels) == (14 if len(shape) == 3 else 1)
    found = model.predict(X[24:])
    assert found.dtype == bool and found.tolist() == is_high[24:].tolist()


@pytest.mark.slow
def test_cross_validate_in_two_processes():
    model = Classifier(steps=20, overrides=SMALL)
    scoring = ["accuracy", "neg_log_loss"]
    found = cross_validate(
        model, TEXTS, WORDS, cv=2, n_jobs=2, scoring=scoring, return_estimator=True, error_score="raise"
    )
    assert found["test_accuracy"].tolist() == [1, 1] and (found["test_neg_log_loss"] > -0.5).all()
    assert found["estimator"][0].run_.predict(["green"]) == ["green"]


def test_without_scikit_learn_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "seqyard.estimators")
    with pytest.raises(ImportError, match=r"pip install '\.\[sklearn\]'"):
        import_module("seqyard.estimators")
