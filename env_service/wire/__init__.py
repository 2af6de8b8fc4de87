"""What both ends share: gRPC, the generated stubs, the codecs, access control and errors."""

import os

# gRPC reads these when it is imported. Its log lines repeat, in another format, what our errors say.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
# Its fork handlers can hang the parent. Our forks do without them: see `calls.py`.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
