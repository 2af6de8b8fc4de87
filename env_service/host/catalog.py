"""The environments that a worker offers, and the making of them."""

import contextlib
import importlib
import sys
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

import env_service.games  # noqa: F401 (registers the built-in games)
from env_service.host.failures import NotOffered
from env_service.host.policy import WRAPPERS, Policy
from env_service.host.realtime import RealTime
from env_service.wire.autoreset import AUTORESET_MODES
from env_service.wire.errors import InputError, did_you_mean
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict


class Catalog:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        with contextlib.suppress(ImportError):
            importlib.import_module("ale_py")  # registers the Atari games
        sys.path.append(str(Path.cwd()))
        for module in policy.imports:
            try:
                importlib.import_module(module)
            except Exception as error:
                raise InputError(f"--import {module} failed with {type(error).__name__}: {error}") from error

    def listing(self) -> pb.ListEnvironmentsResponse:
        offers = [pb.Offer(env_id=env_id, forms=self._forms(spec)) for env_id, spec in sorted(self._offered().items())]
        return pb.ListEnvironmentsResponse(environments=offers, wrappers=WRAPPERS)

    def make(self, request: pb.OpenRequest) -> gymnasium.Env[Any, Any]:
        spec, arguments = self._admit(request)
        wrappers = [(w.name, decode_dict(w.arguments, name="A wrapper's arguments")) for w in request.wrappers]
        for name, settings in wrappers:
            self.policy.check_wrapper(name, settings)
        env = gymnasium.make(spec, **arguments)
        try:
            for name, settings in wrappers:
                env = getattr(gymnasium.wrappers, name)(env, **settings)
        except BaseException:
            env.close()
            raise
        return RealTime(env, self.policy.realtime) if self.policy.realtime else env

    def make_batched(self, request: pb.OpenRequest) -> gymnasium.vector.VectorEnv[Any, Any, Any]:
        spec, arguments = self._admit(request)
        if request.wrappers:
            raise InputError('Wrappers cannot be used with vectorization_mode="vector_entry_point".')
        # Not every batched form takes this argument, and those that do not have Gymnasium's default.
        if request.autoreset not in (pb.AUTORESET_UNSPECIFIED, pb.AUTORESET_NEXT_STEP):
            arguments["autoreset_mode"] = AUTORESET_MODES[request.autoreset]
        return gymnasium.make_vec(spec, request.num_envs or 1, "vector_entry_point", **arguments)

    def _admit(self, request: pb.OpenRequest) -> tuple[EnvSpec, dict[str, Any]]:
        spec = self._find(request.env_id)
        if (request.form or pb.FORM_SINGLE) not in self._forms(spec):
            lacks = "batched form of its own" if request.form == pb.FORM_BATCHED else "form but its own batched one"
            raise InputError(f"On this server {spec.id} has no {lacks}. Use the other vectorization_mode.")
        arguments = decode_dict(request.arguments, name="The arguments")
        self.policy.check_arguments(arguments, "argument")
        if arguments.get("render_mode") == "human":
            raise InputError('A server opens no windows. Ask for render_mode="rgb_array".')
        if "game" in arguments and str(spec.entry_point).startswith("ale_py"):
            raise InputError("The argument 'game' would load another ROM. Open that game by its own id.")
        return spec, arguments

    def _find(self, env_id: str) -> EnvSpec:
        """Never `gymnasium.spec`, which imports the module in "module:Name"."""
        spec = gymnasium.registry.get(env_id)
        if spec and self.policy.offers(env_id):
            return spec
        offered = self._offered()
        versions = [known for known in offered.values() if known.id == f"{env_id}-v{known.version}"]
        if versions:
            return max(versions, key=lambda known: known.version or 0)
        if ":" in env_id:
            remedy = " A client cannot import modules: start the server with --import."
        else:
            remedy = " `env-service list` shows what it offers; --import and --allow add to that."
        raise NotOffered(f"The server does not offer {env_id[:200]!r}.{did_you_mean(env_id, offered)}{remedy}")

    def _offered(self) -> dict[str, EnvSpec]:
        return {env_id: spec for env_id, spec in gymnasium.registry.items() if self.policy.offers(env_id)}

    def _forms(self, spec: EnvSpec) -> list[pb.Form]:
        forms = [pb.FORM_SINGLE, pb.FORM_VECTOR] if spec.entry_point else []
        return [*forms, pb.FORM_BATCHED] if spec.vector_entry_point and not self.policy.realtime else forms
