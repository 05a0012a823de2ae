"""Several files as one import: which count, how they travel, and how their rows are joined."""
