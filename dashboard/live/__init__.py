"""Pushes pages to browsers. Background work says that a topic changed, and each view of it is rendered once."""
