"""Vectors of eight lanes, and the moves between them and memory."""
