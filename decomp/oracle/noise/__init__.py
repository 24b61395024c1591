"""A bound that stays tight at any depth: the spread of runs that simulate each rounding."""
