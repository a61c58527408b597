"""Policy documents, their versions and their clauses."""
