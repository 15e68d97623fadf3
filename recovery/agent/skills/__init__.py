"""Programs that a model proposes and test cases verify, kept so that solved work is not paid for twice."""
