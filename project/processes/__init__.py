"""The long-running processes: the web server, workers and beat."""
