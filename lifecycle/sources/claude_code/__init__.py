"""Claude Code, through its HTTP hooks. Its turns have no chat, and show on the dashboard."""
