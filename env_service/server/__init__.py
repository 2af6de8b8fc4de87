"""The gRPC front. It admits, routes and counts; environments live in the workers."""
