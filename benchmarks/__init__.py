"""Speed, memory and loss, measured beside other random forest libraries."""
