"""From boxes to graphs: pruning, eigenvectors, matching, batches, and ranking their edges."""
