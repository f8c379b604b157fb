"""Timings of the commands that users type, beside the plain way to do each job."""
