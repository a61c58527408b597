"""The backend of the embedded database. Django looks for it in `base`."""
