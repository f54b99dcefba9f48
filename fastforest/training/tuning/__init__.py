"""Score many settings on rows that are ranked once."""
