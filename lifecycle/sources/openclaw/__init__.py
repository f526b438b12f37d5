"""OpenClaw: the plugin that runs inside its gateway, the translation of what that sends, and `connect`."""
