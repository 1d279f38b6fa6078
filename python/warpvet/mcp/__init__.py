"""`warpvet mcp`: lets a coding agent check and mend its own kernel. docs/integrations.md describes it."""
