"""`capyweb wrap`: an MCP server behind Capyweb. Start with `relay`, and then `calls`."""
