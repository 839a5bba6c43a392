"""What a fire is, and which heat is no fire."""
