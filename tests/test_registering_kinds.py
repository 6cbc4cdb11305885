"""What `register_kind` refuses."""

import pytest

import seqyard


@pytest.mark.parametrize(("own", "named"), [(None, "Dataset"), (seqyard.Preprocessor, "Preprocessor")])
def test_a_kind_must_describe_its_examples(own, named):
    class Mute(seqyard.Kind):
        name, dataset, preprocessor = "mute", seqyard.Dataset, own

    with pytest.raises(seqyard.InputError, match=rf"'mute' needs the method {named}\.describe"):
        seqyard.register_kind(Mute)
