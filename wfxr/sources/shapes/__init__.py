"""What an agency has mapped: perimeters, barriers and assets."""
