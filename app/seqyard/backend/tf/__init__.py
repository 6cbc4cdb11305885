"""The code that is for TensorFlow alone."""
