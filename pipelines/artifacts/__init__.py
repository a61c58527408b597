"""The files that runs produce."""
