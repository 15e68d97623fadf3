"""The ways in for work that nobody is waiting on: Celery's tasks, the sweeper that publishes them, and a restore."""
