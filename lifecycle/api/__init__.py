"""The routes that need nothing but the ledger: events, context and settings."""
