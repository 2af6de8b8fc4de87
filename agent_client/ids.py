"""Importing this registers what `$STEPWIRE_SERVER`, or else the private server, offers under the namespace `remote`.

gymnasium.make("agent_client.ids:remote/CartPole-v1")
gymnasium.make_vec("agent_client.ids:remote/ALE.Pong-v5", 16)  # a dot stands for the slash of ALE/Pong-v5
"""

import os
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from agent_client.remote import factory
from agent_client.remote.connection import Connection
from agent_client.remote.listing import list_offers
from agent_client.telemetry.client_metrics import automatic_metrics
from env_service.common.offers import LISTED_FIELDS, listed_fields
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict

NAMESPACE = "remote"


def remote_id(env_id: str) -> str:
    """The id under which a server's `env_id` is registered here."""
    return f"{NAMESPACE}/{env_id.replace('/', '.')}"


def register() -> None:
    """Ask again, for what has been registered or offered since this module was imported."""
    offers = {
        offer.env_id: decode_dict(offer.spec, name="An offer's spec")
        for offer in list_offers(None, Connection())
        if pb.FORM_SINGLE in (offer.forms or [pb.FORM_SINGLE])
    }
    if not os.environ.get("STEPWIRE_SERVER"):
        own = (spec for spec in gymnasium.registry.values() if spec.entry_point and spec.namespace != NAMESPACE)
        offers |= {spec.id: listed_fields(spec) for spec in own}
    for env_id, fields in offers.items():
        try:
            spec = EnvSpec(
                remote_id(env_id),
                entry_point=f"{__name__}:_make",
                vector_entry_point=f"{__name__}:_make_vec",
                kwargs={"served_as": env_id, "client_time_limit": bool(fields.get("max_episode_steps"))},
                order_enforce=False,  # The server does both.
                disable_env_checker=True,
                **{name: fields[name] for name in LISTED_FIELDS if name in fields},
            )
        except gymnasium.error.Error:  # Another kind of server may have ids that Gymnasium cannot.
            continue
        gymnasium.registry[spec.id] = spec


def _make(served_as: str, client_time_limit: bool, wrappers: Sequence[Any] = (), **kwargs: Any) -> Any:
    """`gymnasium.make` keeps `max_episode_steps` to itself and adds the time limit here, so the server must add none.

    Wrappers on the server may skip frames, and then need the limit beneath them.
    """
    automatic_metrics()
    kwargs.setdefault("truncate_lost", True)
    if client_time_limit and not wrappers:
        kwargs["max_episode_steps"] = -1
    return factory.make(served_as, wrappers=wrappers, **kwargs)


def _make_vec(served_as: str, client_time_limit: bool, num_envs: int, **kwargs: Any) -> Any:
    automatic_metrics()
    return factory.make_vec(served_as, num_envs, **kwargs)


register()
