"""Methods and flags that `SequenceModel` once had. A user's override of one would now be ignored."""

from collections.abc import Mapping

from seqyard.errors import InputError

# These would change a stored run's answers, so no model with one is built.
FOR_ANSWERING = {
    "answer": "Remove it, and rule classes out in the logits of `call` or `step`",
    "seeds_of_layers": "Remove it; the layers' seed generators are found without it",
}
# These stop only a new run. A stored one opens and resumes without them.
FOR_NEW_RUNS = {
    "misfit": "Rename it to `why_unsupported`",
    "prime": "Rename it to `init_output_bias`",
    "only_step_classes": "Remove it, and have `why_unsupported` give a reason if `shapes.output` is not None",
    "input_limits": "Remove it, and set `free_sizes` or `fixed_steps`",
    "autograph": "Remove it; a user's model is always traced with AutoGraph",
}


def require_none_of(removed: Mapping[str, str], cls: type) -> None:
    for name, advice in removed.items():
        if any(name in vars(base) for base in cls.__mro__ if base.__module__ != "seqyard.models.base"):
            raise InputError(f"{cls.__name__} defines `{name}`, which Seqyard no longer reads. {advice}.")
