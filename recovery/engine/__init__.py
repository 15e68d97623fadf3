"""One state machine: propose, decide, begin, send, record, look up, ask. Also grants and destinations."""
