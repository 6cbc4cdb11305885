"""What `classify` and `tag` share: examples that are lines of words, each word read with its spelling."""
