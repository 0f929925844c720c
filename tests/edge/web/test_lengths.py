"""Lengths as people type and read them."""

from pathlib import Path

import pytest

from support.typescript import bundled

INCH = 0.0254
TYPED = {
    ("12.5", "cm", "en"): [0.125],
    ("1,5", "m", "en"): [1.5],
    (" .5 ", "m", "de"): [0.5],
    ("0,125", "m", "en"): [0.125],
    ("1,200", "cm", "en"): [12, 0.012],
    ("1.200", "cm", "de"): [12, 0.012],
    ("1.200", "m", "en"): [1.2],
    ("1,200.5", "cm", "en"): [12.005],
    ("1.200,5", "cm", "de"): [12.005],
    ("1\N{NARROW NO-BREAK SPACE}200", "cm", "fr"): [12],
    ("\N{FULLWIDTH DIGIT THREE}0", "cm", "ja"): [0.3],
    ("1.2 M", "cm", "en"): [1.2],
    ("1 m 20", "in", "en"): [1.2],
    ("35mm", "m", "en"): [0.035],
    ("5' 3\"", "cm", "en"): [63 * INCH],
    ("5 ft. 3", "cm", "en"): [63 * INCH],
    ("3½", "in", "en"): [3.5 * INCH],
    ("3 1/4 in", "cm", "en"): [3.25 * INCH],
    **{(text, "cm", "en"): [] for text in ("", "0", "-3", "1/0", "1.2.3", "1e3", "12 5", "3 apples", "2 cm 1 m", ".")},
}


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    return bundled(Path(__file__).with_name("lengths.ts"), tmp_path_factory.mktemp("lengths"))


def test_a_typed_length_has_one_reading_or_none_or_a_doubt(call):
    found = dict(zip(TYPED, call([["readLength", *given] for given in TYPED]), strict=True))
    assert found == {given: pytest.approx(metres) for given, metres in TYPED.items()}


def test_lengths_read_out_in_the_chosen_unit(call):
    units = [(0.42, "cm"), (1.2, "cm"), (1.2, "in"), (1.2, "ft"), (0.2, "ft"), (1.83, "ft")]
    assert call([["length", *given] for given in units]) == [
        "42 cm",
        "1.2 m",
        "47.2 in",
        "3 ft 11 in",
        "7.87 in",
        "6 ft",
    ]
    bars = call([["roundLength", *given] for given in [(1.7, "cm"), (0.7, "m"), (1.7, "in"), (0.2, "ft")]])
    assert [bar["label"] for bar in bars] == ["1 m", "50 cm", "5 ft", "5 in"]
    assert [bar["metres"] for bar in bars] == pytest.approx([1, 0.5, 60 * INCH, 5 * INCH])
