"""The chat page, and the guards that every HTTP request passes."""
