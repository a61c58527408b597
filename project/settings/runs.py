"""Limits and retries of runs."""
