"""OV-SGT: scene graphs over any predicates that you name."""
