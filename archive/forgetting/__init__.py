"""Forgets by provenance: by the links that say what each run was given, and what it wrote.

1. A fact takes with it its history, the messages that stated it, and whatever the runs of those messages made.
2. A run that saw any of this is marked, and so is each run that saw what a marked one wrote. Its journal is blanked.
3. What a marked run wrote is deleted if it repeats the fact. Otherwise its owner can read it, and no model can.
4. Everything in SQL is done before `forget` returns, in short transactions, so no reader has a mark to overlook.
5. The decision goes to a ledger in storage first, so that it outlives a crash and the restore of an older backup.

Start reading at `jobs.forget`.
"""
