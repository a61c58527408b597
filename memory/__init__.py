"""What is known: conversations, facts and documents, and the groundwork that the other packages share."""
