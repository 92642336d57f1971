"""The run folder."""

import json
import re
import time
import tomllib
from pathlib import Path

import tomli_w

from spmn_common.errors import InputError
from spmn_common.files import PathLike, atomic_write, write_text
from spmn_planning.circuit.network import Network
from spmn_planning.data.writers import write_table
from spmn_planning.experiment.config import Config
from spmn_planning.experiment.results import Results
from spmn_planning.learning.anytime import Iteration

FORMAT, VERSION = "spmn-run", 1


class RunFolder:
    """Holds one experiment. Running the same experiment again replaces it; another is refused."""

    def __init__(self, path: PathLike | None, name: str, config: Config) -> None:
        self.path = Path(path) if path else Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
        self._titles = config.titles
        settings = f"# {FORMAT} version {VERSION}\n" + tomli_w.dumps(
            config.model_dump(exclude_none=True)
        )
        stored = self.path / "config.toml"
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, and a run needs a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        if any(self.path.iterdir()) and _stored_config(stored) != config:
            raise InputError(
                f"{self.path} holds something other than this experiment. Choose another folder."
            )
        write_text(stored, settings)

    def save_iteration(self, title: str, iteration: Iteration) -> None:
        """Keep every model, and at each moment the best so far."""
        folder = self._models(title)
        if iteration.index == 0:
            for earlier in folder.glob("iteration-[0-9][0-9]*.spmn"):
                earlier.unlink()
        path = folder / f"iteration-{iteration.index:02}.spmn"
        iteration.model.save(path)
        if iteration.is_best:
            with atomic_write(folder / "best.spmn") as stream:
                stream.write(path.read_bytes())

    def save_model(self, title: str, name: str, model: Network) -> None:
        model.save(self._models(title) / f"{name}.spmn")

    def save_results(self, results: Results) -> None:
        from spmn_planning.experiment.report import render_report

        header = {"format": FORMAT, "version": VERSION}
        write_text(self.path / "results.json", json.dumps(header | results.to_json(), indent=2))
        write_table(results.to_frame(), self.path / "profile.csv")
        write_text(self.path / "report.html", render_report(results))

    def _models(self, title: str) -> Path:
        safe = re.sub(r"[^\w-]", "_", title)[:100]
        folder = (
            self.path
            / "models"
            / (safe if safe == title else f"{safe}-{self._titles.index(title)}")
        )
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def _stored_config(path: Path) -> Config | None:
    """Compared by meaning, since a later release may have more settings with defaults."""
    try:
        text = path.read_text("utf-8")
        return (
            Config.model_validate(tomllib.loads(text)) if text.startswith(f"# {FORMAT}") else None
        )
    except (OSError, ValueError):
        return None
