"""Give each tree an order of each category's levels."""
