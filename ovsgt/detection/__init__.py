"""Box sources: photos → boxes, scores and perhaps classes."""
