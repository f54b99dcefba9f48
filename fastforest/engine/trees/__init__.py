"""The node table, and what is worked out from it."""
