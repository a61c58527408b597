"""What every HTTP request passes, whether it is for the chat page, the admin or the API."""
