"""Readers: from the files that people bring to fire cubes."""
