"""Windows, losses and the Lightning loop."""
