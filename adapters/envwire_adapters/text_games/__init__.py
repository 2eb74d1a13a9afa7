"""What the games that are played by typed commands share."""
