"""Work outside requests. Rows with a due time are the truth: `nudges` reach them quickly, `sweeps` surely."""
