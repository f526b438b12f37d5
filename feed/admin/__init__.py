"""The admin site: channels and their settings, agents, tokens, webhooks and users."""
