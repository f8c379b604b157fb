"""Losses, training examples and the loop."""
