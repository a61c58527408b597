"""Keeps a run's text out of the log, where erasure cannot reach."""

import logging

import crewai
from crewai.llms.base_llm import BaseLLM

from pipelines.engine.patching import is_managed


def is_worth_logging(record: logging.LogRecord) -> bool:
    """CrewAI logs an error's whole text, which may quote the user or the key. The run reports it, masked."""
    return not (is_managed.get() and record.pathname.startswith(crewai.__path__[0]))


logging.getLogger().addFilter(is_worth_logging)
logging.getLogger("crewai.flow.runtime").addFilter(is_worth_logging)
logging.getLogger(BaseLLM.__module__).addFilter(lambda record: "approximate input token" not in str(record.msg))
