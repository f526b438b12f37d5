"""How people get into the dashboard: by a one-time link, or by a password."""
