"""The built-in crews, defined as any CrewAI project defines its own."""
