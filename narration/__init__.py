"""What the chat shows: reactions, the draft and the answer with its receipt."""
