"""The ONNX export, which `seqyard.load` and the server open without TensorFlow."""
