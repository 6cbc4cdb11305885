"""Tensor building blocks: the masked loss, masked reductions and runtime checks."""
