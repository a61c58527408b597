"""A process for each attempt at a crew.

    worker thread (lease, SQL, search, embedder)  <- pipe ->  run process (CrewAI, the project's code)

1. Each worker has a template process, which has imported CrewAI and never runs a crew.
2. An attempt is a fork of it, with its project's environment and a scratch view of its project's folder.
3. The template outlives its worker just long enough to end every run's processes and remove their folders.

This keeps runs from disturbing each other by accident. It is no sandbox: a project's code has the worker's rights.
"""
