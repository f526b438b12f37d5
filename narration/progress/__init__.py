"""What a chat shows while a turn runs: the reactions, the draft and the receipt."""
