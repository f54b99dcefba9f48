"""Find a node's best split. `splitter` drives the others."""
