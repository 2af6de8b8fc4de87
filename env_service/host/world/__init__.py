"""Shared worlds: a parallel game whose seats are held by separate clients."""
