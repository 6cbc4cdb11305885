"""One subpackage for each shape of task. `base.py` says what a kind provides."""
