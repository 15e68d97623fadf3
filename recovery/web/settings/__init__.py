"""The pages under /settings for destinations, models and notifications. Those for people are in `accounts`."""
