import hashlib
import time

import cv2
import numpy as np
import pytest
from huggingface_hub import constants

from support.nets import mock_hub, net_bytes
from support.walks import orbit_walk
from walksplat.capture.errors import UserError
from walksplat.edge.events import Notice
from walksplat.edge.scanning.resources import prepare
from walksplat.edge.settings import Device, Settings
from walksplat.models.backends import hardware
from walksplat.models.depth import model_file
from walksplat.models.depth.loading import load_net
from walksplat.models.depth.model_file import DEFAULT_MODEL, FULL_PRECISION, find_model

FILES = {FULL_PRECISION: net_bytes()}


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    """Does what HF_ENDPOINT and HF_HOME do, which the hub's library reads only when it is imported."""

    def point(address):
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return point


@pytest.mark.parametrize(("name", "revision"), [(DEFAULT_MODEL, "4472b736"), ("a/b", "main"), ("a/b@v2", "v2")])
def test_a_model_is_downloaded_once_and_then_costs_no_request(point_at, name, revision):
    downloads = []
    with mock_hub(FILES) as (address, requests):
        point_at(address)
        path = find_model(name, lambda: downloads.append(name))
        assert path.read_bytes() == FILES[FULL_PRECISION] and f"/resolve/{revision}" in requests[0]
        requests.clear()
        assert find_model(name, lambda: downloads.append(name)) == path
        assert not requests and len(downloads) == 1


@pytest.mark.parametrize("name", ["missing.onnx", "nets/missing.onnx", "a", "a/b/c", "../b", "/a", "a b/c", "", "."])
def test_a_name_that_is_neither_file_nor_repository_asks_no_hub(point_at, name):
    with mock_hub(FILES) as (address, requests), pytest.raises(UserError, match="neither a file nor"):
        point_at(address)
        find_model(name, print)
    assert not requests


@pytest.mark.parametrize(("files", "cause"), [({}, "answered 404"), ({FULL_PRECISION: b"rubbish"}, "does not run")])
def test_a_named_model_that_fails_is_an_error_and_the_default_one_a_warning(point_at, files, cause):
    events = []
    with mock_hub(files) as (address, _):
        point_at(address)
        for name in ("some/net", DEFAULT_MODEL):
            with pytest.raises(UserError, match=f"{name}.*{cause}"):
                prepare(Settings(device=Device.CPU, depth_model=name), events.append)
        resources = prepare(Settings(device=Device.CPU), events.append)
    (line,) = [event.text for event in events if isinstance(event, Notice)]
    assert cause in line and "colour alone" in line and "\n" not in line
    assert (resources.net, resources.depth_model, resources.warnings) == (None, "none", [line])


def test_a_hub_that_never_answers_is_given_up_on(point_at, monkeypatch):
    monkeypatch.setattr(model_file, "_PATIENCE_SECONDS", 0.2)
    with mock_hub(FILES, silent=True) as (address, _), pytest.raises(UserError, match="did not answer within"):
        point_at(address)
        find_model(DEFAULT_MODEL, print)


def test_a_hub_that_cannot_be_reached_is_not_tried_again(point_at, monkeypatch):
    with mock_hub(FILES) as (address, _):
        point_at(address)
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("it backed off"))
    with pytest.raises(UserError, match=r"could not be fetched: .*refused"):
        find_model(DEFAULT_MODEL, print)


def test_the_real_default_model():
    try:
        path = find_model(DEFAULT_MODEL, print)
    except UserError as error:
        pytest.skip(str(error))
    digest = "afb6a5c28f3b6bf1618c6e43f02073ef9dfdc70e937502d51603e57b0a1df10c"
    assert hashlib.sha256(path.read_bytes()).hexdigest() == digest

    picture, depth = orbit_walk().render(0)
    found = load_net(DEFAULT_MODEL, hardware.cpu(), print).net.inverse_depth(picture)
    assert np.corrcoef(cv2.resize(found, depth.shape[::-1]).ravel(), 1 / depth.ravel())[0, 1] > 0.7
