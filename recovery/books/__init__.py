"""Compares the ledger with what a destination lists, or with a statement, and keeps what that finds."""
