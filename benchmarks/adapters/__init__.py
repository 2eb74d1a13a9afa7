"""What envwire adds to each library's own step. Each library runs in the environment of its suite of tests."""
