"""Learn, from a sample of the training rows, what a model keeps for intervals and input checks."""
