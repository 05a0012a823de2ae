"""What is stored for a row: its packed code, and the corrections to its estimated distance."""
