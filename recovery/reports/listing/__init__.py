"""Finding tasks by state, status and words, in a time that does not grow with their number."""
