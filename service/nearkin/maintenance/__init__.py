"""What an operator does to a whole store, with or without a server running on it."""
