"""The routes that operators and their tools read: status, the feed, webhooks and metrics."""
