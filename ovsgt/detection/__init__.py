"""The frozen detector, the features pooled from it, and their store."""
