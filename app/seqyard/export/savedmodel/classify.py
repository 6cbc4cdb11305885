"""The SavedModel of a classifier, from text to label."""

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.data.fasttext import LABEL_WORD
from seqyard.export.savedmodel.base import COUNTS, IDS, TAKES_IDS, Signature
from seqyard.export.savedmodel.text import WordText, by_length
from seqyard.kinds.classify.graphs import graphs
from seqyard.kinds.classify.labels import Labels, Number, SeveralLabels
from seqyard.kinds.classify.preprocessor import ClassifyPreprocessor
from seqyard.kinds.words.corpus import BETWEEN_TEXTS
from seqyard.models.base import SequenceModel

_TOKENS_AT_ONCE = 4096


def signature(model: SequenceModel, data: ClassifyPreprocessor, decoding: DecodingSettings) -> Signature:
    predicted = graphs(model, data)[0].function
    notes = [] if isinstance(data.labels, Number) else ["`labels` names the columns of `probabilities`."]
    if data.pretrained:

        def of_ids(inputs: Tensor, seq_length: Tensor, segments: Tensor = None) -> dict[str, Tensor]:
            features = {"inputs": inputs, "seq_length": seq_length}
            features |= {} if segments is None else {"segments": segments}
            return answer_tensors(data.labels, predicted(features))

        inputs = {"inputs": IDS, "seq_length": COUNTS, **({"segments": IDS} if data.two_texts else {})}
        return Signature(of_ids, inputs, notes=[TAKES_IDS, *notes])
    coder, labels = WordText(data.tokenizers), data.labels

    def words_of(texts: Tensor) -> Tensor:
        return coder.split_words(texts)[:, : data.params.max_length]

    def outputs_of(words: Tensor) -> Tensor:
        return predicted(coder.features(words, data.two_texts))

    def answer(text: Tensor) -> dict[str, Tensor]:
        if data.two_texts:
            first, second = tf.unstack(
                tf.strings.split(text, BETWEEN_TEXTS, 1).to_tensor("", shape=[None, 2]), 2, 1
            )
            between = tf.fill([tf.size(text), 1], BETWEEN_TEXTS)
            words = tf.concat([words_of(first), between, words_of(second)], axis=1)
        else:
            words = words_of(
                tf.strings.regex_replace(text, LABEL_WORD, " ") if "fasttext" in data.fitted else text
            )
        empty = tf.zeros([0, *(model.shapes.output or ())])
        found = answer_tensors(labels, by_length(outputs_of, words, empty, _TOKENS_AT_ONCE))
        if "label" in found:
            found["label"] = tf.where(words.row_lengths() > int(data.two_texts), found["label"], "")
        return found

    return Signature(answer, {"text": ([None], "string")}, coder, notes)


def answer_tensors(labels: Labels, outputs: Tensor) -> dict[str, Tensor]:
    if isinstance(labels, Number):
        return {"value": tf.cast(outputs, tf.float64) * labels.spread + labels.center}
    names = tf.broadcast_to(tf.constant(labels.names), tf.shape(outputs))  # Serving wants a row each.
    chosen = tf.one_hot(tf.argmax(outputs, axis=1), len(labels.names), True, False)
    if isinstance(labels, SeveralLabels):
        chosen = (outputs > 0) | (chosen & (not labels.may_be_empty))
        each, joiner = tf.sigmoid(outputs), labels.joiner
        probability = tf.reduce_prod(tf.where(chosen, each, 1 - each), axis=1)
    else:
        each, joiner = tf.nn.softmax(outputs), ""
        probability = tf.reduce_max(each, axis=1)
    label = tf.strings.reduce_join(tf.ragged.boolean_mask(names, chosen), axis=1, separator=joiner)
    return {"label": label, "probability": probability, "probabilities": each, "labels": names}
