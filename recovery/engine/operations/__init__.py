"""Running an operation: propose, begin, send, record."""
