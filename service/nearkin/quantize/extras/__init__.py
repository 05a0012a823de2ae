"""What the library offers and the service does not use."""
