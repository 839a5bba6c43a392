"""Paths, HTTP, caches, tables, dates, vectors, gridded files, locks and publishing.

Nothing here knows of fire.
"""
