"""Loads the snapshots of a store's indexes, reads and writes their rows, and audits recall."""
