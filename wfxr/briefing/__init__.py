"""The morning briefing: one web page that needs nothing else."""
