"""The routes of the Qdrant port, in groups."""
