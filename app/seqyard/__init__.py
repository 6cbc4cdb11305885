"""Train Keras sequence models on tasks that are one Python file each.

`__init__.pyi` lists the public names. Each is imported on first use, so `import seqyard` loads no TensorFlow.
"""

import os
from typing import Any

import lazy_loader
from wrapt import register_post_import_hook

from seqyard.keras_names import announce
from seqyard.startup import quiet_imports

# These libraries report their use to their makers, unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # For hf-xet too

register_post_import_hook(announce, "keras")

_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        return _imported(name)
    with quiet_imports():
        return _imported(name)
