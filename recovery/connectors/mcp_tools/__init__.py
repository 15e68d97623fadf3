"""An MCP server's tools as a destination's actions, whether Capyweb calls the server or a wrapper does."""
