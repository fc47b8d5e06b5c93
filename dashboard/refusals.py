class Refusal(Exception):
    """Why a request cannot be met, worded for the user. Commands and the API need not catch it."""

    def __init__(self, reason: object, field: str = "") -> None:
        super().__init__(reason)
        self.field = field  # What to correct, if it is one thing.
