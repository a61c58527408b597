"""What is done: crews, their runs, and everything that asks a chat model."""
