"""What the work cost and how it went, read from the ledger."""
