"""What turns predictions into decisions: intervals and sets, scores of probabilities, and input checks."""
