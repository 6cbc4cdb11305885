"""Writing a trained run as a SavedModel that needs no Seqyard."""
