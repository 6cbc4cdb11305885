"""Finding task plugins and turning what they return into checked batches."""
