"""Game environments as gRPC services."""
