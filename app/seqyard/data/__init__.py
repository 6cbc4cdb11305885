"""From files to batches: finding splits, reading tables and lines, and batching."""
