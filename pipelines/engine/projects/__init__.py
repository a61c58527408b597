"""Users' CrewAI projects: how they are laid out, what they need, and how they are loaded."""
