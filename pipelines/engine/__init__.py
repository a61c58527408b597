"""The one package that imports CrewAI.

A worker needs only `runner`, `results`, `processes`, `services` and the parts of `projects` that read files. Those
load no CrewAI, which stays in the template process and its forks.
"""
