"""Keys, planning, running a stage through any `map`, and publishing. Knows no scheduler."""
