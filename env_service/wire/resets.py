"""The refusal of a step or a partial reset that needs a reset first. Either end may be the one to notice."""

import gymnasium

from env_service.wire.errors import InputError

NOT_STARTED = "Call reset() before step()."
WORLD_IS_OVER = 'A world has ended. Call reset(options={"reset_mask": ...}) before the next step.'
FIRST_RESET_IS_WHOLE = "The first reset must cover every environment, so it cannot have a reset_mask."
AUTORESET_IS_OFF = 'An episode has ended and autoreset is off. Call reset(options={"reset_mask": ...}).'


class ResetNeeded(InputError, gymnasium.error.ResetNeeded):
    """What a local environment raises for a step before a reset."""
