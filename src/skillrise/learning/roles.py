"""Which model solves and which one writes: behind a server, in this process, or from a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillrise.common.progress import Progress
from skillrise.errors import InputError
from skillrise.learning.forecast import judge_of
from skillrise.learning.trained_curator import TrainedRun
from skillrise.models.config import ModelConfig
from skillrise.models.sampling.base import FrozenSampler, ServerConfig
from skillrise.models.sources import check_model, model_and_adapter, require_training_packages
from skillrise.runtime import checks
from skillrise.runtime.config import CuratorConfig, RunConfig
from skillrise.runtime.setup import Setup


@dataclass(frozen=True)
class LocalModel:
    config: ModelConfig
    weights: Sequence[Path] = ()

    def context_tokens(self) -> int:
        require_training_packages()
        source, _ = model_and_adapter(self.config.name, self.weights)
        return check_model(source) or ServerConfig().context_tokens

    def parameters(self) -> int:
        from skillrise.models.loading import hollow_policy

        whole = self.config.model_copy(update={"tuning": "full"})
        model = hollow_policy(whole, "float32", self.weights).model
        return sum(each.numel() for each in model.parameters())


@dataclass(frozen=True)
class Roles:
    config: RunConfig
    """The config, in which a local model stands as a `[server]` or `[curator]` with no URL."""
    local: Mapping[ServerConfig, LocalModel]
    trained: TrainedRun | None = None

    def load(self, progress: Progress) -> dict[ServerConfig, FrozenSampler]:
        if not self.local:
            return {}
        from skillrise.learning.in_process import InProcessSampler

        return {
            named: InProcessSampler(named, own.config, own.weights, self.config.sampler, progress)
            for named, own in self.local.items()
        }


def runs_model(config: RunConfig) -> bool:
    """Whether `[model]` takes the place of `[server]`."""
    return not config.server.url and config.origins.gives("model.name", "model.start_from")


def assign_roles(setup: Setup, solves: bool, curates: bool) -> Roles:
    """Checks the models that the job needs, but loads none."""
    config, trained = setup.config, None
    server, curator, local = config.server, config.curator, dict[ServerConfig, LocalModel]()
    asks_solver, has_curator = solves and not config.solver.is_set, curator.model or curator.run
    if (asks_solver or (curates and not has_curator)) and not server.url:
        model = _own_model(setup, asks_solver)
        server = ServerConfig(
            model=_shown(config.model.origin),
            context_tokens=model.context_tokens(),
            concurrency=min(config.sampler.max_batch, 1024),
        )
        local[server] = model
    if curates and has_curator and not curator.url:
        with config.blame("curator.run", "curator.model"):
            trained = TrainedRun.at(curator.run) if curator.run else None
            name = trained.model if trained else str(curator.model)
            own = config.model.model_copy(update={"name": name, "start_from": None})
            model = LocalModel(own, trained.weights if trained else ())
            shown = _shown(curator.run or name)
            curator = CuratorConfig(model=shown, context_tokens=model.context_tokens())
        local[curator] = model
    config = config.model_copy(update={"server": server, "curator": curator})
    checks.check_frozen_solver(setup)
    priced = {"server.": server} if asks_solver else {}
    if curates:
        priced["curator." if has_curator else "server."] = config.curating_server
    endpoints = {prefix: each.endpoint() for prefix, each in priced.items() if each.url}
    if solves and (judge := judge_of(config)):
        endpoints["env.grader_"] = judge
    checks.check_prices(config, endpoints)
    return Roles(config, local, trained)


def _own_model(setup: Setup, solves: bool) -> LocalModel:
    if not runs_model(config := setup.config):
        raise InputError(
            f'{config.origins.source} names no model. Add model = "NAME" at the top, to run one '
            'from Hugging Face, or add [server], with url = "http://HOST:PORT/v1" and '
            'model = "NAME".'
        )
    model = LocalModel(config.model, checks.start_weights(config))
    with config.blame("model.name"):
        model.context_tokens()
    if solves:
        checks.check_tool_format(setup, model.weights)
    return model


def _shown(name: str) -> str:
    """A verdict is often shared, so it must not show the paths on its author's machine."""
    return Path(name).name if Path(name).is_absolute() else name
