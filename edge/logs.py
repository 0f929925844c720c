"""The log that `--verbose` shows."""

import logging

logger = logging.getLogger("walksplat")


def show_log(level: int) -> None:
    """Writes walksplat's own records from this level up to stderr. Other libraries' logs stay as they are."""
    if level:
        logging.basicConfig(format="%(relativeCreated)7d ms %(module)s: %(message)s")
        logger.setLevel(level)
