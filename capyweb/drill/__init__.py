"""`capyweb drill`: a throwaway instance, and the faults that are done to it from outside."""
