"""What both ends share: gRPC, the generated stubs, the codecs, access control, errors and command-line conventions."""

import os

# gRPC's own log lines repeat, in another format, what our errors say. It reads this when it is imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
