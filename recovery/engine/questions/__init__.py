"""What only a person can settle, and their decisions."""
