"""Durable Flows.

1. A step is to a Flow what a task is to a crew: a scope in the journal, and a checkpoint once it ends.
2. A resumed Flow starts from the top, with the state that its finished steps left. Those return their stored results,
   in the order in which they first ended, so routers and listeners take the same way again.
3. A step that had not ended runs again, and its calls replay. What it had changed in the state is not restored.
"""
