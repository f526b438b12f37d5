"""Gets each message that is ours to send into its chat, once."""
