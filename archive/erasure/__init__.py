"""Removes a person from every store.

1. The ledger in storage is written first, so an erasure outlives a crash and the restore of an older backup.
2. Each step can be repeated, and files go before the rows that lead to them.
3. Redis is cleared again after the user's row has gone, since nothing can be logged for them from then on.
"""
