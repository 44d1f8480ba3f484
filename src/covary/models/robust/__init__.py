"""The robust fit: a tightest subset grows into the bulk, which then screens every row."""
