"""Data sets as people have them: their formats, their photos, and the checks on both."""
