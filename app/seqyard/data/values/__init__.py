"""Reading a number, a time or a label, in one way for every kind of task."""
