"""Agents that run outside Capyweb: what they propose, what they are told, and the tools that they run themselves."""
