"""Offers an environment to MCP clients, for `envwire mcp`. It needs the `mcp` extra."""
