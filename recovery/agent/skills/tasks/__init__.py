"""Programs in the agent loop: the skills of a task's problems, and checks that are programs."""
