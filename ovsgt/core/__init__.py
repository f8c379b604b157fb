"""Scene graphs, box and ragged arithmetic, words, params and errors. Nothing here needs torch."""
