"""The same action twice: a call that a model made is compared with what was called for before. Start with `table`."""
