"""What the chat should show, as plain functions: no Django, no I/O, and the time is always passed in."""
