"""Finding plugins, and turning what their input functions return into checked batches."""
