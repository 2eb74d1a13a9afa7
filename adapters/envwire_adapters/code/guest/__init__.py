"""What runs inside the sandbox: the tests in one process, and the solution in another."""
