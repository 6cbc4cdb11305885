"""What `seqyard.train` and `seqyard.load` do; the command line calls the same code."""
