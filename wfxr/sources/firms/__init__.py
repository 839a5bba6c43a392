"""NASA FIRMS detections: their files, what they covered, and their cubes."""
