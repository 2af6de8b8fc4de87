"""The environments that a worker offers, and the making of them."""

import contextlib
import functools
import importlib
import sys
from collections import ChainMap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from env_service.common import game_registry, offers
from env_service.games import PARALLEL_VECTOR_ENTRY_POINTS
from env_service.host.external.instance import protocol_of
from env_service.host.external.registration import specs_by_form
from env_service.host.external.spec import GameSpec
from env_service.host.failures import NotOffered
from env_service.host.permissions import ClientPermissions
from env_service.host.realtime import RealTime
from env_service.host.wrappers import Wrappers, wrapped
from env_service.wire.autoreset import AUTORESET_MODES
from env_service.wire.control import Message
from env_service.wire.errors import EncodeError, InputError, did_you_mean
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict, encode_value

_REGISTRIES: dict[pb.Form, dict[str, Any]] = {
    pb.FORM_SINGLE: gymnasium.registry,
    pb.FORM_VECTOR: gymnasium.registry,
    pb.FORM_BATCHED: gymnasium.registry,
    pb.FORM_PARALLEL: game_registry.REGISTRIES["parallel"],
    pb.FORM_PARALLEL_VECTOR: game_registry.REGISTRIES["parallel"],
    pb.FORM_AEC: game_registry.REGISTRIES["aec"],
}
_OPENED_BY = {
    pb.FORM_SINGLE: "make",
    pb.FORM_VECTOR: "make_vec",
    pb.FORM_BATCHED: 'make_vec with vectorization_mode="vector_entry_point"',
    pb.FORM_PARALLEL: "make_parallel",
    pb.FORM_PARALLEL_VECTOR: "make_parallel_vec",
    pb.FORM_AEC: "make_aec",
}
_PACKAGES = {"ALE": "ale-py", "mpe": "mpe2"}  # by the namespace that each registers, if it is installed


class Catalog:
    def __init__(self, permissions: ClientPermissions, still_busy: Callable[[], None] = lambda: None) -> None:
        self.permissions = permissions
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        for module in permissions.imports:
            _import(module, f"--import {module}")
        self._wrappers = Wrappers(permissions)
        self.external = {fields["id"]: GameSpec(**fields) for fields in permissions.games}
        self._registries: dict[pb.Form, ChainMap[str, Any]] = {
            form: ChainMap({}, registry) for form, registry in _REGISTRIES.items()
        }
        for game in self.external.values():
            if any(game.id in registry for registry in _REGISTRIES.values()):
                raise InputError(f'--games: ["{game.id}"] is the id of a registered environment. Choose another.')
            for form, spec in specs_by_form(game, still_busy).items():
                self._registries[form][game.id] = spec

        if not any(self._forms(env_id) for env_id in self._known_ids()) and not self._offered():
            raise InputError(f"--allow {' '.join(permissions.allow)} matches no environment. Is an --import missing?")

    def listing(self) -> pb.ListEnvironmentsResponse:
        listed = [pb.Offer(env_id=env_id, forms=self._forms(env_id)) for env_id in self._offered()]
        for offer in listed:
            if game := self.external.get(offer.env_id):
                offer.program = pb.PROGRAM_STARTED if game.command else pb.PROGRAM_AWAITED
            if spec := self._registries[pb.FORM_SINGLE].get(offer.env_id):
                with contextlib.suppress(EncodeError):
                    offer.spec.CopyFrom(encode_value(offers.listed_fields(spec)))
        return pb.ListEnvironmentsResponse(environments=listed, wrappers=self._wrappers.names())

    def prepare(self, needs: Message) -> None:
        """Import what the environment `needs["env_id"]` needs, as making it would. See `common.offers` for the rest."""
        if "path" in needs:
            offers.adopt(needs)
        if "env_id" in needs:
            env_id = self._resolve(needs["env_id"])
            if game := self.external.get(env_id):
                protocol_of(game)
            for module in offers.modules_of(self._registries[form][env_id] for form in self._forms(env_id)):
                importlib.import_module(module)

    def find(self, request: pb.OpenRequest) -> Any:
        """The spec of what is asked for. Never `gymnasium.spec`, which imports the module in "module:Name"."""
        env_id, form = self._resolve(request.env_id), request.form or pb.FORM_SINGLE
        if form not in (forms := self._forms(env_id)):
            ways = ", ".join(_OPENED_BY[known] for known in forms)
            raise InputError(f"{env_id} cannot be opened by {_OPENED_BY[form]}. This server offers it through {ways}.")
        return self._registries[form][env_id]

    def make(self, request: pb.OpenRequest) -> gymnasium.Env[Any, Any]:
        spec, arguments = self._admit(request)
        wrappers = self._wrappers.admit(request.wrappers)
        env = wrapped(gymnasium.make(spec, **arguments), wrappers)
        return RealTime(env, self.permissions.realtime) if self.permissions.realtime else env

    def make_batched(self, request: pb.OpenRequest) -> gymnasium.vector.VectorEnv[Any, Any, Any]:
        spec, arguments = self._admit(request)
        # Not every batched form takes this argument, and those that do not have Gymnasium's default.
        if request.autoreset not in (pb.AUTORESET_UNSPECIFIED, pb.AUTORESET_NEXT_STEP):
            arguments["autoreset_mode"] = AUTORESET_MODES[request.autoreset]
        return gymnasium.make_vec(spec, request.num_envs or 1, "vector_entry_point", **arguments)

    def make_game(self, request: pb.OpenRequest) -> Any:
        spec, arguments = self._admit(request)
        if spec.id in self.external:
            return spec.entry_point(**arguments)
        return game_registry.make_game("aec" if request.form == pb.FORM_AEC else "parallel", spec, arguments)

    def has_batched_game(self, request: pb.OpenRequest) -> bool:
        return self.find(request).id in PARALLEL_VECTOR_ENTRY_POINTS

    def make_batched_game(self, request: pb.OpenRequest) -> Any:
        spec, arguments = self._admit(request)
        return load_env_creator(PARALLEL_VECTOR_ENTRY_POINTS[spec.id])(num_worlds=request.num_envs or 1, **arguments)

    def _admit(self, request: pb.OpenRequest) -> tuple[Any, dict[str, Any]]:
        spec = self.find(request)
        if request.wrappers and request.form not in (pb.FORM_UNSPECIFIED, pb.FORM_SINGLE, pb.FORM_VECTOR):
            raise InputError(f"Wrappers cannot be used with {_OPENED_BY[request.form]}.")
        arguments = decode_dict(request.arguments, name="The arguments")
        self.permissions.check_make_arguments(arguments, str(spec.entry_point))
        return spec, arguments

    def _resolve(self, name: str) -> str:
        """The registered id that a client's `name` stands for."""
        module, _, rest = name.rpartition(":")
        if module and not self._forms(name) and (self.permissions.unrestricted or module in self.permissions.imports):
            _import(module, f"Importing {module} for {name}")
            name = rest
        return name if self._forms(name) else self._search(name)

    def _search(self, name: str) -> str:
        """An id without a version stands for the newest."""
        offered = self._offered()
        versions = [known for known in offered if name in (known, known.rpartition("-v")[0])]
        if versions:
            return max(versions, key=lambda known: (len(known), known))
        if ":" in name:
            remedy = " A client cannot import modules: start the server with --import."
        elif (package := _PACKAGES.get(name.partition("/")[0])) and package.replace("-", "_") not in sys.modules:
            remedy = f" Run `pip install {package}` where the server runs."
        elif self.permissions.unrestricted:
            remedy = (
                ' First import the module that registers it, or name that module: as "module:Id", or in --import.'
                " For an external game, name a server that has its --games."
            )
        else:
            remedy = " `env-service list` shows what it offers; --import, --games and --allow add to that."
        if not game_registry.IS_PETTINGZOOS and "/" in name:
            remedy += " For a PettingZoo game, run `pip install --upgrade pettingzoo` there: this one has no registry."
        raise NotOffered(f"The server does not offer {name[:200]!r}.{did_you_mean(name, offered)}{remedy}")

    def _offered(self) -> list[str]:
        import_if_installed("mpe2")  # only now, because it takes half a second
        return sorted(env_id for env_id in self._known_ids() if self._forms(env_id))

    def _forms(self, env_id: str) -> list[pb.Form]:
        forms = []
        for form, registry in self._registries.items():
            creator = getattr(
                registry.get(env_id), "vector_entry_point" if form == pb.FORM_BATCHED else "entry_point", None
            )
            if creator and not (self.permissions.realtime and form not in (pb.FORM_SINGLE, pb.FORM_VECTOR)):
                forms.append(form)
        return forms if self.permissions.offers(env_id) else []

    def _known_ids(self) -> set[str]:
        return {env_id for registry in self._registries.values() for env_id in registry}


@functools.cache  # A fork server has done it for its workers, and a function must not be called twice.
def _import(name: str, purpose: str) -> None:
    """`name` is a module, or MODULE:FUNCTION for one that registers only when that function is called."""
    module, _, function = name.partition(":")
    try:
        imported = importlib.import_module(module)
        if function:
            getattr(imported, function)()
    except Exception as error:
        raise InputError(f"{purpose} failed with {type(error).__name__}: {error}") from error


def import_if_installed(package: str) -> None:
    with contextlib.suppress(ImportError):
        importlib.import_module(package)
