"""The rules, as plain functions: no Django, no I/O, and the time is always passed in."""
