"""The project: settings, URLs, start-up, and the client for Python agents. Importing it loads nothing."""

__version__ = "0.1.0"
