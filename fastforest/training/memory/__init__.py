"""Keep a fit within memory."""
