"""Demonstrations: recording them, reading their files, and scripts that give them."""
