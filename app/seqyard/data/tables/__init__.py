"""Reading and writing tables: one file for each format, and `records.py` over them all."""
