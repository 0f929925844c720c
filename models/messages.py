"""Other libraries' errors, cut down to fit in a sentence of ours."""


def brief(error: object, length: int = 140) -> str:
    words = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    return words if len(words) <= length else f"{words[:length]}[…]"
