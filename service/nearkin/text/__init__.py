"""Turns text into the words that are indexed and searched. Strings go in, and arrays come out."""
