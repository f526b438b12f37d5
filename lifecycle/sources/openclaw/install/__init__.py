"""Reads and changes an OpenClaw installation's own configuration."""
