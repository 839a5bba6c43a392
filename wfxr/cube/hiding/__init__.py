"""What goes unseen: artificial masks, and real cloud and smoke."""
