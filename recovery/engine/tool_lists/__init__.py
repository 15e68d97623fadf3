"""The tools that an MCP server offers, and an owner's answer about each: `offering` stores, `confirming` decides."""
