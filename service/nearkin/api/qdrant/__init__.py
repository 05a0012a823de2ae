"""Qdrant's REST API, as a translation onto the engine. A collection is an index, a point a row."""
