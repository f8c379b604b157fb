"""Help that several commands share."""

WORDS = "A comma list, or a file with a phrase a line."
