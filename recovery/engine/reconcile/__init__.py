"""Finding out what became of an operation, and what follows from that. Start with `rule`."""
