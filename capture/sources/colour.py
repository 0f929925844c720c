"""Brings HDR and wide-gamut pictures to sRGB. Transfers and primaries are known by their H.273 codes.

Light is counted in units of reference white, 203 nits (ITU-R BT.2408). Below the knee it is kept as it is, so
mid-tones match an SDR recording; above, highlights roll off towards white. The curve never adapts to the picture,
because every frame of a scan must agree on the colour of a surface.
"""

from functools import cache

import cv2
import numpy as np

from ..arrays import Floats, Ints, Picture

PQ, HLG = 16, 18
BT2020, DISPLAY_P3 = 9, 12

_REFERENCE_NITS = 203.0
_HLG_PEAK_NITS, _HLG_SYSTEM_GAMMA = 1000.0, 1.2
_KNEE = 0.75
_LEVELS = 2**16
_BT2020_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
_SRGB_FROM = {
    BT2020: np.array([[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]),
    DISPLAY_P3: np.array([[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]]),
}


def needs_converting(transfer: int, primaries: int) -> bool:
    return transfer in (PQ, HLG) or primaries in _SRGB_FROM


def to_srgb(signal: Picture, transfer: int, primaries: int) -> Picture:
    """`signal` is uint16 RGB (H, W, 3) at full range."""
    light: Picture = _light_table(transfer).take(signal)
    if transfer == HLG:  # HLG codes the scene's light; this is what the reference display makes of it
        light *= (cv2.transform(light, _BT2020_LUMINANCE) ** np.float32(_HLG_SYSTEM_GAMMA - 1))[..., None]
        light *= _HLG_PEAK_NITS / _REFERENCE_NITS
    mixed: Picture = cv2.transform(light, _SRGB_FROM.get(primaries, np.eye(3)))
    if transfer in (PQ, HLG):
        mixed *= _roll_off(mixed)[..., None]
    levels: Ints = np.clip(mixed * (_LEVELS - 1), 0, _LEVELS - 1).astype(np.uint16)
    return _srgb_table().take(levels)


def _roll_off(light: Floats) -> Floats:
    """A gain (H, W) that keeps each pixel below white. Its three channels share it, so hues stay as they are."""
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], _KNEE))
    excess = (peak - _KNEE) / (1 - _KNEE)
    gain: Floats = (_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak
    return gain


@cache
def _light_table(transfer: int) -> Floats:
    code = np.linspace(0, 1, _LEVELS)
    if transfer == PQ:  # ITU-R BT.2100, table 4
        root = code ** (1 / 78.84375)
        nits = 10000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = nits / _REFERENCE_NITS
    elif transfer == HLG:  # table 5
        light = np.where(code <= 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        light = np.where(code <= 0.04045, code / 12.92, ((code + 0.055) / 1.055) ** 2.4)
    return np.asarray(light, np.float32)


@cache
def _srgb_table() -> Picture:
    light = np.linspace(0, 1, _LEVELS)
    code = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.asarray(np.round(255 * code), np.uint8)
