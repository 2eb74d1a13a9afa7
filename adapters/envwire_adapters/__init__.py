"""The adapters that come with envwire: one module for each library."""
