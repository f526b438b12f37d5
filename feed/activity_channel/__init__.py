"""Posts the feed in the chats that operators chose: `sorting` decides where and what, `posting` when, `digest` how."""
