"""The one package that imports CrewAI."""
