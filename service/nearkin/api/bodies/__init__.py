"""The shapes of requests and answers, and how they are read and written."""
