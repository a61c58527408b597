"""Removes a person from every store.

1. The ledger in storage is written first, so an erasure outlives a crash and the restore of an older backup.
2. Each step can be repeated, and files go before the rows that lead to them.
3. The user's row goes last but for what needs no row: a second pass over Redis, and the database's freed pages.
"""

from archive.erasure.erasing import Receipt, apply_ledger, erase_user

__all__ = ["Receipt", "apply_ledger", "erase_user"]
