"""Two tables in; verdict, effect size, columns and rows out. `compare.py` is the pipeline."""
