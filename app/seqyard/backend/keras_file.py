"""A `.keras` file made in memory, since HDF5 crashes if a disk fills up under it."""

from io import BytesIO
from typing import Any

from keras.src.saving.saving_lib import save_model  # The public one takes only a path.


def keras_file(model: Any) -> bytes:
    with BytesIO() as file:
        save_model(model, file)
        return file.getvalue()
