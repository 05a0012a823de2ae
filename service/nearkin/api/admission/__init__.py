"""Whether a request may run: its key, its arguments, and the room that is left."""
