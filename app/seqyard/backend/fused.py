"""Letting an ONNX export do in one of onnxruntime's operators what a layer does in several."""

from collections.abc import Sequence
from typing import Any

from seqyard.backend import ON_TENSORFLOW, Tensor


def fused(name: str, inputs: Sequence[Tensor | None], results: Sequence[Tensor], **attributes: Any) -> Any:
    """`results`, which an export gets from the operator `name`. The two must compute the same."""
    if not ON_TENSORFLOW:
        return results
    from seqyard.backend.tf.onnx_operators import fused

    return fused(name, inputs, results, **attributes)
