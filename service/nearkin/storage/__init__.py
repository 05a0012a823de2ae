"""What the immutable files of a store hold, and where they are kept."""
