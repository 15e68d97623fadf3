"""The code for each kind of destination. docs/architecture.md says how to add one."""
