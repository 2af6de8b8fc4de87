"""Spreads one vector over several processes, when its steps show that this pays."""
