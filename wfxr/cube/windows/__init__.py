"""A few days round a fire, as a model is shown them."""
