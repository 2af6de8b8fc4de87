"""Stubs generated from protos/stepwire/v1 by `make stubs`."""
