"""Finds the depth net's ONNX file: on disk, in the hub's cache, or on the hub."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from ...capture.errors import UserError
from ..messages import brief

DEFAULT_MODEL = "onnx-community/depth-anything-v2-small"
_DEFAULT_REVISION = "4472b7362082ad9968fee890ca0f1e5aca36b93d"
FULL_PRECISION, HALF_PRECISION = "onnx/model.onnx", "onnx/model_fp16.onnx"
_REPOSITORY = re.compile(r"(\w[\w.-]*/[\w.-]+)(?:@(.+))?")
_PATIENCE_SECONDS = 4


def find_model(name: str, on_download: Callable[[], None], file: str = FULL_PRECISION) -> Path:
    """`name` is a file, or a hub repository with an optional @revision. A cached model costs no request."""
    if (path := Path(name).expanduser()).is_file():
        return path
    if name.endswith(".onnx") or path.exists() or not (match := _REPOSITORY.fullmatch(name)):
        raise UserError(f"The depth model {name} is neither a file nor a hub repository (OWNER/NAME).")

    import huggingface_hub as hub

    repository, revision = match.groups()
    revision = revision or (_DEFAULT_REVISION if repository == DEFAULT_MODEL else "main")
    try:
        if isinstance(cached := hub.try_to_load_from_cache(repository, file, revision=revision), str):
            return Path(cached)
        # The download itself retries for minutes on a box without internet, so first ask once, briefly.
        _briefly(lambda: hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=revision)))
        on_download()
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the hub passes on its HTTP library's errors, which share no base with its own
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"the hub answered {status}" if status else brief(error)
        raise UserError(f"The depth model {name} could not be fetched: {cause}.") from error


def _briefly(request: Callable[[], object]) -> None:
    """A request's own timeout covers neither the name's lookup, nor all the addresses that it tries together."""
    outcome: Future[object] = Future()

    def ask() -> None:
        try:
            outcome.set_result(request())
        except Exception as error:
            outcome.set_exception(error)

    (thread := threading.Thread(target=ask, daemon=True)).start()
    thread.join(_PATIENCE_SECONDS)
    if not outcome.done():
        raise TimeoutError(f"the hub did not answer within {_PATIENCE_SECONDS} s")
    outcome.result()
