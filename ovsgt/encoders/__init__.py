"""Frozen models that turn boxes and words into vectors."""
