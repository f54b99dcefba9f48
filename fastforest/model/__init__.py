"""A fitted `Model`, its `Task`, and the answers that it gives."""
