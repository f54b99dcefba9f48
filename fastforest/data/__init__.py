"""Sources, schema and bins: anything that a user may pass becomes ranks here."""
