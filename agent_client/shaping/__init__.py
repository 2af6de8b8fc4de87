"""Guidance from demonstrations."""
