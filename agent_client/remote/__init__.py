"""Clients for remote environments, and their recovery. No torch."""
