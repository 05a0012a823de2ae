"""What is kept: SQL tables, the write log, and immutable segment and model files."""
