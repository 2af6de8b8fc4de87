"""Scripted demonstrators. They read observations only, so they work through any server."""
