"""Grow a tree on several threads: `waves` plans parts, `handover` links them and `splicing` joins them."""
