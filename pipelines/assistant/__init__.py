"""Answers questions from policy documents, with checked citations."""
