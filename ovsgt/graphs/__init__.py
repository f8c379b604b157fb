"""From boxes to graphs: pruning, positional encoding and matching."""
