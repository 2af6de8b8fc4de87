"""The protocol's autoreset modes in Gymnasium's terms."""

from gymnasium.vector import AutoresetMode

from env_service.wire.v1 import environment_pb2 as pb

AUTORESET_CODES = {
    AutoresetMode.NEXT_STEP: pb.AUTORESET_NEXT_STEP,
    AutoresetMode.SAME_STEP: pb.AUTORESET_SAME_STEP,
    AutoresetMode.DISABLED: pb.AUTORESET_DISABLED,
}
AUTORESET_MODES = {code: mode for mode, code in AUTORESET_CODES.items()}
