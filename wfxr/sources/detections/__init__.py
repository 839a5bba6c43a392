"""Detections of fire: FIRMS files and feeds, geostationary scans, and what each covered."""
