"""From inputs to published products: the work behind each command."""
