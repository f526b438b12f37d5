"""One package for each kind of agent, translating what it emits into our events."""
