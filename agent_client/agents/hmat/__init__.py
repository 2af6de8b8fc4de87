"""Hierarchical multi-agent teaching (Kim et al. 2020): a teacher advises sub-goals."""
