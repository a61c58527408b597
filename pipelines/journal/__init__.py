"""The call journal, which makes a run durable.

1. A run is always rebuilt from its definition and started from the top.
2. Whatever costs money, has an effect or may differ next time is stored before its result is used.
3. A call is known by its request, its scope and how often that pair has occurred, never by its order.
4. The first attempt gets the stored form of a result too, so that every attempt builds the same prompts.
"""
