"""Markdown as Slack, Telegram and Mattermost each need it. A quiet text pings nobody, and no text pings a crowd.

An `escaped` text is one that we wrote ourselves, with `markup.escape`. Nothing here does any I/O.
"""

GAP = "\u200b"  # invisible, and enough to stop a platform from reading a mark or a mention
