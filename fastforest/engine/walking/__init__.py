"""Send rows down fitted trees. `walk` drives the others."""
