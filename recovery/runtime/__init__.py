"""What every process runs on: presence, wake-ups, stopping, the broker and live updates."""
