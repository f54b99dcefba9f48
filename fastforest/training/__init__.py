"""From ranked rows and parameters to a `Model`."""
