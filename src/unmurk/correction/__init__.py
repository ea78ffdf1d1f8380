"""The gain-and-offset field: fit it, steady it over time, apply it."""
