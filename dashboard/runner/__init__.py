"""Runs the apps' background work, and the server around it."""
