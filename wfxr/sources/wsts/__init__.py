"""WildfireSpreadTS (WSTS): its files, and their download."""
