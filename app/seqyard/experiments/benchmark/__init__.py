"""`seqyard.benchmark`: tasks x models x seeds, at equal sizes and each at its best learning rate."""
