"""The functions that users call, and that the command line calls too."""
