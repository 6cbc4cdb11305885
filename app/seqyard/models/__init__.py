"""The model contract, and one architecture a file."""
