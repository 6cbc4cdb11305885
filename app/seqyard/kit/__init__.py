"""Tools for those who write plugins: `seqyard new`, `preview` and `check`."""
