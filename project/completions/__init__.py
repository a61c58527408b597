"""The policy assistant as a model behind OpenAI's chat API, for chat clients and the openai SDK."""
