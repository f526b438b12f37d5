"""Has the system's service manager keep `serve` running: systemd on Linux, and launchd on macOS."""
