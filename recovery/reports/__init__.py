"""Reads what the engine did: the task list, outcomes and downloads."""
