"""The schema: how the user's columns become floats."""
