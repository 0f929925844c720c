#!/bin/sh
# Installs walksplat on a Jetson with JetPack 7 or later: deploy/install-jetson.sh [FOLDER]. Run it again to update.
#
# pycolmap has no wheel for Arm, so it comes from conda-forge. TensorRT must be JetPack's own, which is built for the
# system's Python. So this makes a conda environment of that same Python version, and links TensorRT alone into it.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
folder=$(realpath -m "${1:-$HOME/.local/share/walksplat}")
release=${TEGRA_RELEASE:-/etc/nv_tegra_release}
system_python=${SYSTEM_PYTHON:-/usr/bin/python3}
first_l4t=38 # Jetson Linux of JetPack 7.0

stop() {
    echo "install-jetson: $1" >&2
    exit 1
}

[ -f "$release" ] || stop "this is not a Jetson. Elsewhere, run: pip install '.[gpu]'"
l4t=$(sed -n '1s/^# R\([0-9][0-9]*\).*/\1/p' "$release")
[ -n "$l4t" ] || stop "cannot tell JetPack's version from $release."
[ "$l4t" -ge "$first_l4t" ] ||
    stop "this is Jetson Linux R$l4t, from before JetPack 7. walksplat needs that one's Python and CUDA 13: flash JetPack 7 (on an Orin, 7.2 or later)."

# nvidia-jetpack holds nvcc and TensorRT.
sudo apt-get update
sudo apt-get install -y nvidia-jetpack g++ curl
tensorrt=$("$system_python" -I -c 'import tensorrt; print(tensorrt.__path__[0])') ||
    stop "JetPack's TensorRT does not load. To mend it: sudo apt install --reinstall python3-libnvinfer"
version=$("$system_python" -I -c 'import sysconfig; print(sysconfig.get_python_version())')

if ! micromamba=$(command -v micromamba); then
    micromamba=$folder/micromamba
    curl -fsSL --create-dirs -o "$micromamba" \
        https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-aarch64
    chmod +x "$micromamba"
fi
environment=$folder/environment
[ -d "$environment/conda-meta" ] && verb=install || verb=create
# pycolmap's CUDA build would bring a second CUDA, and we call only its CPU solvers. Node builds the phone app.
"$micromamba" "$verb" -y --root-prefix "$folder/mamba" -p "$environment" --override-channels -c conda-forge \
    "python=$version" pip 'pycolmap>=4[build=cpu*]' 'nodejs>=20'

export PATH="$environment/bin:$PATH" PYTHONNOUSERSITE=1
python -m pip install "${checkout}[gpu]"
packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
ln -sfn -t "$packages" "$tensorrt"*
python -c 'import torch, tensorrt, pycolmap' || stop "torch, TensorRT and pycolmap do not load together: see above."

mkdir -p "$HOME/.local/bin"
ln -sf "$environment/bin/walksplat" "$HOME/.local/bin/walksplat"
echo "Installed as ~/.local/bin/walksplat. Now compiling for this GPU, which is slow, and happens once."
exec walksplat doctor
