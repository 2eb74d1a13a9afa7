"""The generated protocol messages and stubs. Run `make proto` to renew them."""
