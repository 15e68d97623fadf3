"""Running a program that nobody trusts. It knows nothing of the database."""
