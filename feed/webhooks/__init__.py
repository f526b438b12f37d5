"""Signed calls to other services, one for each activity item."""
