"""Backups of the database, kept in storage beside the archive."""
