"""Hermes Agent. Its plugin translates inside the gateway, and posts plain events with our Python client."""
