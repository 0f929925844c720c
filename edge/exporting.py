"""Exports of a scan folder or a splat file. Neither is ever changed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..capture.atomic import replacing
from ..capture.errors import UserError
from ..export.box import BoundingBox
from ..export.budget import ExportScene, write_mesh_within, write_splats_within
from ..export.cutout.scene import CutOutScene
from ..export.formats import read_splats
from ..export.formats.axes import RIGHT_UP_BACK, flipped
from ..export.options import (
    MAX_SCALE,
    MEDIA_TYPES,
    MESH_SUFFIXES,
    SHARED_SUFFIXES,
    SPLAT_SUFFIXES,
    Corners,
    Crop,
    ExportOptions,
)
from .cutout_cache import CutOutCache
from .store import results
from .store.folder import RECORD, ScanFolder


@dataclass(frozen=True)
class Exported:
    count: int
    of: str  # what was counted
    scale: float  # metres per unit


def export_scene(source: Path, output: Path, options: ExportOptions) -> Exported:
    """Writes the format that output's extension names. Without an extension it is a folder: a website to host."""
    options, suffix = options.for_output(output), output.suffix.lower()
    known = MESH_SUFFIXES if options.mesh else (*SPLAT_SUFFIXES, *SHARED_SUFFIXES, "")
    if suffix not in known:
        kind, endings = ("a mesh", known) if options.mesh else ("an export", dict.fromkeys([*MEDIA_TYPES, ".obj"]))
        raise UserError(f"cannot write {output.name}: the name of {kind} ends in one of {', '.join(endings)}")
    check_output(source, output, folder=not suffix)
    scene = load_scene(source, options)
    if options.mesh:
        return Exported(write_mesh_within(scene, output, options), "triangles", scene.scale)
    if suffix not in SPLAT_SUFFIXES:
        from .sharing import write_shared

        return Exported(write_shared(scene, source, output, options), "splats", scene.scale)
    with replacing(output) as temporary:
        return Exported(write_splats_within(scene, temporary, options), "splats", scene.scale)


def export_project(source: Path, output: Path, options: ExportOptions) -> Exported:
    """Writes a scan's photos, cameras and landmarks as a COLMAP project."""
    from .colmap_export import write_colmap_project

    if replace(options, scale=None) != ExportOptions():
        raise UserError("a COLMAP project holds photos and cameras: it takes no crop, height, limit or mesh")
    if source.is_file():
        raise UserError(f"a COLMAP project needs a scan folder, and {source} is a splat file")
    check_output(source, output, folder=True)
    scene = load_scene(source, replace(options, crop=Crop.NONE))
    write_colmap_project(ScanFolder.open(source), scene.keyframes, scene.scale, output)
    return Exported(len(scene.keyframes), "photos", scene.scale)


def check_output(source: Path, output: Path, folder: bool = False) -> None:
    """Refuses, before any work is done, a place that cannot be written or that must not be."""
    if not output.parent.is_dir():
        raise UserError(f"cannot write {output}: there is no folder {output.parent}")
    if folder and output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UserError(f"cannot write {output}: that needs a new or empty folder")
    if not folder and output.is_dir():
        raise UserError(f"cannot write {output}: it is a folder")
    target = output.resolve()
    if target == source.resolve():
        raise UserError(f"cannot write {output}: it is the source")
    for part in (target, *target.parents):
        if part.name.lower() in results.NAMES and (part.parent / RECORD).exists():
            raise UserError(f"cannot write {output}: it is part of a stored scan. Choose another name.")


def load_scene(source: Path, options: ExportOptions) -> ExportScene:
    """The source with its crop and scale."""
    if not source.exists():
        raise UserError(f"{source} does not exist")
    scene = _scan_scene(ScanFolder.open(source), options) if source.is_dir() else _file_scene(source, options)
    if options.height:
        height = scene.height(options.mesh)
        if not height / MAX_SCALE <= options.height <= height * MAX_SCALE:
            raise UserError(f"what is exported is {height:g} units high, and cannot be scaled to {options.height:g} m")
        scene.scale = options.height / height
    return scene


def _file_scene(path: Path, options: ExportOptions) -> ExportScene:
    if options.crop is Crop.SUBJECT or (options.crop is Crop.BOX and not options.box):
        raise UserError(f"that crop needs a scan folder, and {path} is a splat file: give it a box with --box")
    gaussians = read_splats(path)
    gaussians = flipped(gaussians, RIGHT_UP_BACK) if options.flip else gaussians
    return ExportScene(gaussians, crop=_box(options.box), scale=options.scale or 1.0)


def _scan_scene(folder: ScanFolder, options: ExportOptions) -> ExportScene:
    if options.flip:
        raise UserError("a scan is upright already: flipping is for splat files")
    stored = folder.record()
    cache = CutOutCache(folder.scene_path)  # before the scene is read, which may be replaced meanwhile
    segments = folder.load(images=False).segments if folder.has_results else []
    if not segments or segments[0].gaussians is None:
        advice = ": wait for it" if stored.state.running else ": finish it with `walksplat refine`"
        raise UserError(f"the scan has no scene yet{advice}")
    gaussians = segments[0].gaussians
    keyframes = [k for k in segments[0].keyframes if not stored.settings.holds_out(k.frame.index)]
    scene = ExportScene(gaussians, keyframes, folder.with_picture, scale=options.scale or stored.scale or 1.0)
    if options.crop is Crop.SUBJECT:
        return _subject_of(scene, cache, _box(options.box))
    corners = options.box or (stored.crop.min + stored.crop.max if stored.crop else None)
    if options.crop is Crop.BOX and not corners:
        raise UserError("this scan has no crop box: set one in the viewer, or give one with --box")
    return scene if options.crop is Crop.NONE else replace(scene, crop=_box(corners))


def _subject_of(scene: ExportScene, cache: CutOutCache, box: BoundingBox | None) -> CutOutScene:
    if not (kept := cache.read()):
        from ..export.cutout.cutting import cut_out  # these load the compiler, which plain exports do without
        from ..export.subject import Subject

        if not (subject := Subject.of(scene.gaussians, scene.keyframes)):
            raise UserError("this walk did not circle a subject that stands free: set a crop box instead")
        kept = cut_out(scene.gaussians, subject, scene.keyframes, scene.with_picture), subject.support
        cache.write(*kept)
    gaussians, support = kept
    box = box or BoundingBox.round(gaussians.means)
    return CutOutScene(gaussians, scene.keyframes, scene.with_picture, box, scene.scale, support)


def _box(corners: Corners | None) -> BoundingBox | None:
    return BoundingBox.round(np.reshape(corners, (2, 3))) if corners else None
