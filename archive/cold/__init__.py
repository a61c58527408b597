"""The cold tier: messages and journals that have left SQL for storage, and the catalogue that finds them."""
