"""What surrounds a fire, each at a resolution of its own: water, imagery, scans and shapes."""
