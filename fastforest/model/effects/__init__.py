"""What a causal forest tells besides each row's effect: its doubt, and summaries over the training rows."""
