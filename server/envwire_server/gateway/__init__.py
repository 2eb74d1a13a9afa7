"""The gRPC front: it admits calls, routes them to pools, and keeps nothing that it cannot lose."""
