"""Live streams of runs, for the API, the chat page and the OpenAI endpoint."""
