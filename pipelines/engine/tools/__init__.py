"""Tools that any crew can use, by name or by import. Each acts for the user of the run that calls it."""

from crewai.tools import BaseTool

from pipelines.engine.tools.files import ListFiles, ReadFile, WriteFile
from pipelines.engine.tools.policies import SearchPolicies
from pipelines.engine.tools.reminders import SetReminder

__all__ = ["TOOLS", "ListFiles", "ReadFile", "SearchPolicies", "SetReminder", "WriteFile"]

TOOLS: dict[str, type[BaseTool]] = {
    tool.model_fields["name"].default: tool for tool in (SearchPolicies, WriteFile, ReadFile, ListFiles, SetReminder)
}
