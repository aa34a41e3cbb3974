"""The files of a store. Knows no model and no stage."""
