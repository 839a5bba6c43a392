"""Weather: its files, GFS, and the fire weather that follows from it."""
