"""The one exception that users see."""


class UserError(Exception):
    """Something the user can mend. Its message names the cause in a line or two, and is shown without a traceback."""


def brief(error: BaseException, length: int = 200) -> str:
    """Another library's error, on one line."""
    return " ".join(str(error).split())[:length] or type(error).__name__
