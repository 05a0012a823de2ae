"""Connections, and the bytes that pass over them."""
