"""The two-stage paper's networks."""
