"""An MCP server with an address, over Streamable HTTP.

The SDK's client is not used: it sends a call again by itself, and cannot say whether a request has left.
"""
