"""Answering from an ONNX export, and over HTTP. Nothing here imports TensorFlow or Keras."""
