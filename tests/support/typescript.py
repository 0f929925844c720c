"""Runs parts of the app in Node, where they need no page."""

import json
import subprocess

from support.needs import ROOT, lacking, program


def bundled(source, folder):
    """A function that gives this script JSON on its standard input, and returns the JSON that it prints."""
    esbuild, bundle = ROOT / "edge/web/node_modules/.bin/esbuild", folder / f"{source.stem}.js"
    if not esbuild.exists():
        lacking("edge/web/node_modules")
    subprocess.run(
        [esbuild, source, "--bundle", "--platform=node", "--log-level=warning", f"--outfile={bundle}"], check=True
    )
    return lambda given: json.loads(
        subprocess.check_output([program("node"), bundle], input=json.dumps(given).encode())
    )
