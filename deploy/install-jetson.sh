#!/bin/sh
# Installs walksplat on a Jetson with JetPack 7 or later: deploy/install-jetson.sh [FOLDER]. Run it again to update.
#
# TensorRT must be JetPack's own, which is built for the system's Python. So this makes a venv of that Python, and links
# TensorRT into it: the system's other packages, such as its old numpy, stay out.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
folder=$(realpath -m "${1:-$HOME/.local/share/walksplat}")
release=${TEGRA_RELEASE:-/etc/nv_tegra_release}
system_python=${SYSTEM_PYTHON:-/usr/bin/python3}
first_l4t=38 # Jetson Linux of JetPack 7.0
node=v22.12.0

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
sudo apt-get install -y nvidia-jetpack g++ python3-dev python3-venv curl
tensorrt=$("$system_python" -I -c 'import tensorrt; print(tensorrt.__path__[0])') ||
    stop "JetPack's TensorRT does not load. To mend it: sudo apt install --reinstall python3-libnvinfer"

environment=$folder/environment
"$system_python" -m venv "$environment"
export PATH="$environment/bin:$folder/node/bin:$PATH"
# Node builds the phone app, and JetPack's Ubuntu has only version 18.
if ! command -v npm >/dev/null || ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)'; then
    mkdir -p "$folder/node"
    curl -fsSL "https://nodejs.org/dist/$node/node-$node-linux-arm64.tar.gz" | tar -xz -C "$folder/node" --strip-components 1
fi

python -m pip install "${checkout}[gpu]"
packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
ln -sfn -t "$packages" "$tensorrt"*
python -c 'import torch, tensorrt' || stop "torch and TensorRT do not load together: see above."

mkdir -p "$HOME/.local/bin"
ln -sf "$environment/bin/walksplat" "$HOME/.local/bin/walksplat"
echo "Installed as ~/.local/bin/walksplat. Now compiling for this GPU, which is slow, and happens once."
exec walksplat doctor
