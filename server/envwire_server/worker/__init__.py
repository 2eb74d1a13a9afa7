"""What runs beside environment code: stepping, sealing and branching. It never imports gRPC."""
