"""Why a combination cannot exist."""


class Rejection(Exception):
    """A broken rule, and the field to blame for it."""

    def __init__(self, field: str, rule: str, remedy: str = "", *, too_new: bool = False) -> None:
        """Without a remedy, the catalog searches for values that work."""
        super().__init__(field, rule)
        self.field, self.rule, self.remedy = field, rule, remedy
        # Nothing is wrong but the target, so this is a skip and not the user's mistake.
        self.too_new = too_new


class Unsuited(Rejection):
    """The entry is not for this mainloop at all, so another's objection tells the user more."""


def require(condition: object, field: str, rule: str, remedy: str = "") -> None:
    if not condition:
        raise Rejection(field, rule, remedy)
