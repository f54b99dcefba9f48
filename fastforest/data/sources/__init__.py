"""Read anything that a user may pass as Arrow tables."""
