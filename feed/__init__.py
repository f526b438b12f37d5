"""What operators see: the status API, the dashboard, the activity channel and webhooks."""
