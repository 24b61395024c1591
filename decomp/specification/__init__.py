"""One op's specification, computed from its record. `primref show` and the site both present it."""
