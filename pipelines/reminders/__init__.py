"""Messages that a crew asks to have delivered later."""
