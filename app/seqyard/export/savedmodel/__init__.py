"""The SavedModel export, with all that turns text into tensors within TensorFlow."""
