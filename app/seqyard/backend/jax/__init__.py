"""The code that is for JAX alone."""
