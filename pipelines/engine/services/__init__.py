"""What a crew has its worker do: whatever needs the database, storage or the embedder.

These functions are called through `Scope.on_worker`, often from another process, so they take and return plain values.
"""
