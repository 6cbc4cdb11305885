"""The run folder, and answering from the model that it holds."""
