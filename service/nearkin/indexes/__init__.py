"""The use cases: create, write, read. Owns snapshots and transactions."""
