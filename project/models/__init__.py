from project.models.health import HealthSample
from project.models.schedule import Chore, InstalledRoutine
from project.models.tokens import Token

__all__ = ["Chore", "HealthSample", "InstalledRoutine", "Token"]
