"""Reading numeric sequences with their labels: `.ts` files, and wide and long tables."""
