"""Generate env_service/wire/v1 from protos/. With --check, fail if what is there is stale.

Generated code needs a protobuf as new as its generator's, so `make` runs this among the oldest libraries.
"""

import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "env_service" / "wire" / "v1"


def generate() -> dict[str, str]:
    protos = sorted(str(path) for path in (ROOT / "protos").rglob("*.proto"))
    with tempfile.TemporaryDirectory() as out:
        if protoc.main(["protoc", f"-I{ROOT / 'protos'}", f"--python_out={out}", f"--pyi_out={out}", *protos]):
            sys.exit("protoc failed")
        # protoc takes the Python package from the proto's folder.
        return {
            path.name: path.read_text().replace("from stepwire.v1 import", "from env_service.wire.v1 import")
            for path in Path(out).rglob("*_pb2.py*")
        }


def main() -> None:
    wanted = generate()
    found = {path.name: path.read_text() for path in TARGET.glob("*_pb2.py*")}
    stale = sorted(name for name in wanted | found if wanted.get(name) != found.get(name))
    if "--check" in sys.argv:
        sys.exit(f"Stale stubs: {', '.join(stale)}. Run `make stubs`." if stale else 0)
    for name in stale:
        if name in wanted:
            (TARGET / name).write_text(wanted[name])
        else:
            (TARGET / name).unlink()


if __name__ == "__main__":
    main()
