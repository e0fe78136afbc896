"""Why something is left to torch."""


class Refusal(Exception):
    """Its text is a clause for the report. It never reaches a caller."""
