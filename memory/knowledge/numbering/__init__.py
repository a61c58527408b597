"""The numbers that open clauses: their styles, their numerals, and how two of them compare."""
