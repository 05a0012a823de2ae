"""Segments searched and built on a Ray cluster, by the functions that do it locally."""
