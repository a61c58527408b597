"""The HTTP API. Each endpoint translates a request, and calls the function that the command of that name calls."""
