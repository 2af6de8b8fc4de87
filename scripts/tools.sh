#!/usr/bin/env bash
# Put the programs that the deployment tests run into .tools/bin. Needs micromamba and Debian's apt; not root.
set -euo pipefail
cd "$(dirname "$0")/.."

conda=(docker-compose=5.5.1 etcd=3.4.16 grpcurl=1.9.3 kubernetes-client=1.34.3 kubernetes-server=1.34.3 prometheus=2.34.0)
wanted="${conda[*]} promtool"

if [[ -f .tools/packages && "$(<.tools/packages)" == "$wanted" ]]; then
    exit 0
fi
for needed in micromamba apt-get; do
    if ! command -v $needed >/dev/null; then
        echo "error: this needs $needed. Or install these by other means, on PATH: $wanted" >&2
        exit 1
    fi
done

rm -rf .tools
micromamba create --yes --quiet --prefix "$PWD/.tools" --override-channels --channel conda-forge "${conda[@]}"

# conda-forge has no promtool, and Debian's Prometheus cannot discover pods. Unpacking a package starts no service.
mkdir .tools/debian
cd .tools/debian
package=prometheus
[[ -z $(apt-cache pkgnames promtool) ]] || package=promtool # From Debian 13 on.
apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package"
dpkg-deb --extract ./*.deb .
mv usr/bin/promtool ../bin/
cd ..
rm -r debian
echo "$wanted" >packages
