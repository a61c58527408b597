"""Backups of the database, kept in storage beside the archive."""

from archive.backups.keeping import Backup, backup, find_backup, list_backups

__all__ = ["Backup", "backup", "find_backup", "list_backups"]
