"""Background work as rows that fall due, each run by one runner at a time."""
