"""The dashboard. Each page is one function and one template, which serve both its first load and its live updates."""
