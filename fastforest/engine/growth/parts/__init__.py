"""A tree on several threads: `handover` links the parts that `waves` plans, and `splicing` joins them."""
