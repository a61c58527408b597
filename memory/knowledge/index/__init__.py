"""What search reads: arrays made from SQL, cached on disk and in each process, and mirrored in Chroma."""
