"""Writing a trained run as a SavedModel or as ONNX."""
