"""The embedder and the search of clauses."""
