"""Reading a number, a time or a label, in one way for every kind of task."""

from collections.abc import Callable

Where = Callable[[int], str]  # From a cell's index in its column to its place, for a message
