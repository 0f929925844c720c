"""The one exception that users see."""


class UserError(Exception):
    """Something the user can mend. Its message names the cause in a line or two, and is shown without a traceback."""
