"""What is kept and dropped: the cold archive, backups, pruning and erasure."""
