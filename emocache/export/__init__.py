"""A store's contents in the forms that other code reads, and a store to share."""
