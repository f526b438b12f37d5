"""The routes of sources whose agents must be told what the chat shows."""
