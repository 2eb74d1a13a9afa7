"""What the options `signals` and `attempts` add to any environment. docs/signals.md describes them."""
