"""Small installations, as each stored format first wrote them."""
