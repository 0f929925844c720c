"""Recipes to try, written as changes to the balanced one."""

import tomllib
from dataclasses import fields, is_dataclass, replace
from typing import Any

from walksplat.models.fitting.recipe import BALANCED, Recipe


def changed_recipe(changes: str) -> Recipe:
    """From the inside of a TOML table: `density=0.3, schedule.coarse_until=0.2, stereo.sweeps=[3, 2]`."""
    recipe: Recipe = _changed(BALANCED, tomllib.loads(f"changes = {{{changes}}}")["changes"], "the recipe")
    return recipe


def _changed(old: Any, new: Any, name: str) -> Any:
    if is_dataclass(old) and not isinstance(old, type) and isinstance(new, dict):
        known = [field.name for field in fields(old)]
        if unknown := sorted(new.keys() - known):
            raise ValueError(f"{name} has no {unknown[0]}, only {', '.join(known)}")
        return replace(old, **{key: _changed(getattr(old, key), value, key) for key, value in new.items()})
    if isinstance(old, tuple) and isinstance(new, list):
        return tuple(new)
    if isinstance(old, int | float) and isinstance(new, int | float):
        return new
    raise ValueError(f"{name} is now {old}, so it cannot be {new!r}")
