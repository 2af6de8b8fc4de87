"""`agent-client demo`."""
