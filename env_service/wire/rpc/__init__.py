"""gRPC over blocking sockets, in which the thread that waits for a message is the one that reads it.

grpcio passes each message through several threads at each end, and waking them costs more than most environments take
to step. On the wire this is ordinary gRPC, and the tests hold each end against grpcio. docs/architecture.md has more.
"""
