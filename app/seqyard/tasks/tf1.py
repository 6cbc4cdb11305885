"""Telling the author of a TensorFlow 1 input function what to change."""

import re
import sys
from operator import attrgetter

_MISSING = re.compile(r"module 'tensorflow([\w.]*)' has no attribute '(\w+)'")


def tf1_advice(error: BaseException) -> str | None:
    """What to do, if `error` comes from using a name that TensorFlow 2 has moved or dropped."""
    found = _MISSING.search(str(error)) if isinstance(error, AttributeError) else None
    if not found:
        return None
    name = f"{found[1].removeprefix('._api.v2')}.{found[2]}".lstrip(".").removeprefix("compat.v1.")
    if name == "contrib":
        return "tf.contrib is gone from TensorFlow 2; docs/tf1.md lists what takes its place."
    try:
        attrgetter(name)(sys.modules["tensorflow"].compat.v1)
    except AttributeError:
        return None
    return (
        f"tf.{name} is TensorFlow 1's. Change only the import line, to `import tensorflow.compat.v1 as tf`; "
        "see docs/tf1.md."
    )
