"""Marks, and the rebuilding of a session from them."""
