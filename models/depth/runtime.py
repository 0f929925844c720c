"""Runs an ONNX depth net."""

from pathlib import Path

from ...capture.arrays import Floats


class OnnxRunner:
    name = "ONNX Runtime on the CPU"

    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors reach us as exceptions
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores have other work
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def __call__(self, pixels: Floats) -> Floats:
        """From normalised pictures (1, 3, H, W) to inverse depth (1, h, w), up to scale and shift."""
        result: Floats = self._session.run(None, {self._session.get_inputs()[0].name: pixels})[0]
        return result
