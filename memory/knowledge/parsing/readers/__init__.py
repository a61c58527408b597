"""One module for each format. A reader takes a file's bytes and returns its documents."""
