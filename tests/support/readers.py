"""Other people's readers, writers and validators. All scenes here are in scene.ply's axes."""

import json
import subprocess

import numpy as np
from pxr import Usd, UsdGeom, UsdValidation, UsdVol
from scipy.special import logit

from support.needs import ROOT, lacking, program
from walksplat.capture.geometry import Similarity
from walksplat.export.formats.ply import read_ply
from walksplat.models.gaussians import Gaussians

READERS = ROOT / "tests" / "readers"


def node(script, *arguments, text=None):
    if not (READERS / "node_modules").is_dir():
        lacking("`npm install` in tests/readers")
    command = [program("node"), READERS / script, *map(str, arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def splat_transform(*arguments):
    node("node_modules/.bin/splat-transform", "-q", "-w", "-g", "cpu", *arguments)


def read_by_splat_transform(path):
    converted = path.with_name(f"{path.name}.converted.ply")
    splat_transform(path, converted)
    return read_ply(converted)


def read_by_niantic(path):
    printed = node("niantic.js", "read", path).splitlines()[-1]
    cloud = {name: np.reshape(values, (-1,)) for name, values in json.loads(printed).items()}
    count = len(cloud["alphas"])
    return Gaussians(
        cloud["positions"].reshape(count, 3),
        cloud["scales"].reshape(count, 3),
        np.roll(cloud["rotations"].reshape(count, 4), 1, axis=1),
        cloud["alphas"].clip(-30, 30),
        np.hstack([cloud["colors"].reshape(count, 3), cloud["sh"].reshape(count, -1)]).reshape(count, -1, 3),
    )


def write_by_niantic(gaussians, path, version, axes=""):
    arrays = {
        "positions": gaussians.means,
        "scales": gaussians.log_scales,
        "rotations": np.roll(gaussians.quaternions, -1, axis=1),
        "alphas": gaussians.opacity_logits,
        "colors": gaussians.sh[:, 0],
        "sh": gaussians.sh[:, 1:],
    }
    cloud = {name: array.ravel().tolist() for name, array in arrays.items()}
    text = json.dumps({"numPoints": len(gaussians), "shDegree": gaussians.degree, **cloud})
    node("niantic.js", "write", path, version, axes, text=text)


def read_by_usd(path):
    stage = Usd.Stage.Open(str(path))
    stage.Reload()
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Y", 1)
    (field,) = filter(None, map(UsdVol.ParticleField3DGaussianSplat, stage.Traverse()))
    coefficients = (field.GetRadianceSphericalHarmonicsDegreeAttr().Get() + 1) ** 2
    stored = Gaussians(
        field.GetPositionsAttr().Get(),
        np.log(field.GetScalesAttr().Get()),
        [(turn.real, *turn.imaginary) for turn in field.GetOrientationsAttr().Get()],
        logit(field.GetOpacitiesAttr().Get()).clip(-30, 30),
        np.reshape(field.GetRadianceSphericalHarmonicsCoefficientsAttr().Get(), (-1, coefficients, 3)),
    )
    return stored.transformed(Similarity(np.diag([1.0, -1, -1])))


def usd_complaints(path):
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    errors = UsdValidation.ValidationContext(validators).Validate(Usd.Stage.Open(str(path)))
    return [error.GetMessage() for error in errors]


def gltf_complaints(path):
    return json.loads(node("validate.js", path))


def glb_parts(path):
    """A GLB's description, and a function from an accessor's number to its rows."""
    data = path.read_bytes()
    end = 20 + int.from_bytes(data[12:16], "little")
    description = json.loads(data[20:end])

    def rows(number):
        accessor = description["accessors"][number]
        view = description["bufferViews"][accessor["bufferView"]]
        kind = {5121: "u1", 5123: "u2", 5125: "u4", 5126: "f4"}[accessor["componentType"]]
        content = data[end + 8 + view["byteOffset"] :][: view["byteLength"]]
        return np.frombuffer(content, kind).reshape(accessor["count"], -1)

    return description, rows
