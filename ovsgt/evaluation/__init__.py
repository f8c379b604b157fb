"""The protocol, the baseline and the reports."""
