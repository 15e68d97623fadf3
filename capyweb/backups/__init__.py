"""The commands `backup` and `restore`. docs/backups.md describes the file."""
