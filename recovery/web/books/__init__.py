"""The pages under /books: exports, the audit trail and reconciliation."""
