"""A light client for Crewkeep's HTTP API. `crewkeep_client.crewai` has the parts that need CrewAI."""

from crewkeep_client.client import Crewkeep
from crewkeep_client.errors import CrewkeepError, Failed, Refused, Unfinished, Unreachable

__all__ = ["Crewkeep", "CrewkeepError", "Failed", "Refused", "Unfinished", "Unreachable"]
