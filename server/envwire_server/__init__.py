"""The envwire server: a gateway in front of supervised pools of workers."""
