"""Runs as people and programs handle them: submitting, controlling, approving, scheduling and reading them."""
