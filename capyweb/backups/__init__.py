"""The commands `backup` and `restore`. docs/reference/backups.md describes the file."""
