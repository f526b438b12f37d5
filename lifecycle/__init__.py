"""What happened: the ledger of turns, sub-agents, jobs and deliveries."""
