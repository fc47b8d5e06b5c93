class Refusal(Exception):
    """Why a request cannot be met, worded for the user. A command that lets one pass prints it, and exits with 1."""
