"""The chat model as a service: the one client, its retries, its keys and the reading of its replies."""
