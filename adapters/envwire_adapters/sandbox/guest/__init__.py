"""What runs inside a sandbox. Every run pays for its imports, so it makes few, and only of the standard library."""
