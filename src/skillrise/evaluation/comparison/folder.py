"""A comparison's folder: a run for each method and seed, and the results."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from skillrise.common.storage.atomic import write_file
from skillrise.common.storage.folder import COMPARISON_FILE, RunFolder
from skillrise.common.storage.job_folder import JobFolder
from skillrise.errors import InputError
from skillrise.evaluation.comparison.formats import FORMATS
from skillrise.evaluation.comparison.results import COMPARISON_FORMAT, Base, Comparison, Finished


@dataclass(frozen=True)
class Listing:
    methods: list[str]
    labels: dict[str, str] = field(default_factory=dict)
    env_keys: dict[str, list[str]] = field(default_factory=dict)
    """The `env` keys that a row sets itself. It also holds the rows that are no longer listed."""
    base_model: bool = False
    format: int = COMPARISON_FORMAT


class CompareFolder(JobFolder[Listing]):
    """Several processes may share one, so each locks one run at a time, never the folder."""

    MANIFEST = COMPARISON_FILE
    FORMAT = COMPARISON_FORMAT
    NOUN = "a comparison"

    def manifest(self) -> Listing:
        return self.read(self.manifest_file, Listing)

    def begin(self, listing: Listing) -> None:
        earlier = self.manifest().env_keys if self.exists() else {}
        try:
            self.write_manifest(replace(listing, env_keys=earlier | listing.env_keys))
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}. Check --out.") from error

    def begun(self) -> list[RunFolder]:
        """Every run here, including those of methods that the config no longer lists."""
        return [RunFolder(file.parent) for file in sorted(self.path.glob("*/seed-*/run.json"))]

    def runs(self) -> dict[str, list[RunFolder]]:
        found, names = self.begun(), self.manifest().methods
        by_name = {name: [run for run in found if run.path.parent.name == name] for name in names}
        return {name: runs for name, runs in by_name.items() if runs}

    def finished(self, run: RunFolder, identity: str) -> Finished | None:
        file = self._result_file(run, identity)
        return self.read(file, Finished) if file.exists() else None

    def keep(self, run: RunFolder, finished: Finished) -> None:
        write_file(self._result_file(run, finished.identity), json.dumps(asdict(finished)).encode())

    def base(self, runs: Iterable[RunFolder], identity: str) -> Base | None:
        """It lies in the run that played it, so deleting that row plays it anew."""
        files = (self._base_file(run, identity) for run in runs)
        return next((self.read(file, Base) for file in files if file.exists()), None)

    def keep_base(self, run: RunFolder, identity: str, base: Base) -> None:
        write_file(self._base_file(run, identity), json.dumps(asdict(base)).encode())

    def write(self, result: Comparison) -> None:
        for each in FORMATS.values():
            write_file(self.path / each.file, each.write(result).encode())

    def result(self) -> Comparison | None:
        file = self.path / FORMATS["json"].file
        return self.read(file, Comparison) if file.exists() else None

    def _base_file(self, run: RunFolder, identity: str) -> Path:
        return run.evaluation_file(f"base-{identity}.json")

    def _result_file(self, run: RunFolder, identity: str) -> Path:
        return run.evaluation_file(f"compared-{identity}.json")
