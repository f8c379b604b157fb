"""Scores → objects → ranked relations, for evaluation and prediction alike."""
