"""Running many trials, and ranking them."""
