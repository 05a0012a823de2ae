"""Small writes on the event loop: gathered into groups, in one process for each index."""
