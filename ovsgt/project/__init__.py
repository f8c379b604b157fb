"""DVC projects: laying one out, and running its tables."""
