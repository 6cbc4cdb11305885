"""Writing a trained run as a SavedModel, as ONNX, or for transformers."""
