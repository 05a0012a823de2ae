"""The write path: changes to rows, and the writer that appends them to the log."""
