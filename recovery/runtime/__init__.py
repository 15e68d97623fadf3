"""The processes that do the work: who is alive, and how they are woken."""
