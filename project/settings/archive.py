"""How long data stays in each tier, and how many backups are kept."""
