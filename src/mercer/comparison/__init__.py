"""Two tables in; verdict, effect size, columns and rows out."""
