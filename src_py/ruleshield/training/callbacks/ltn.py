"""The final evaluation of an LTN run, and its axiom file, which a user may edit at any time."""

import logging
import zlib
from pathlib import Path
from typing import Any

from ruleshield.agents.ltn.agent import LtnAgent
from ruleshield.envs.perception_env import LocalPerceptionEnv
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import read_text, write_bytes
from ruleshield.training import ltn_evaluation
from ruleshield.training.callbacks.base import RunCallback
from ruleshield.training.generated_files import record_checksums
from ruleshield.training.run_directory import AXIOMS_FILE

logger = logging.getLogger(__name__)


class FinalRewardCallback(RunCallback[LtnAgent]):
    """Adds the paper's normalised reward to the summary of a run on the Collect domain."""

    def compute_summary(self) -> dict[str, Any]:
        if self._config.domain != ltn_evaluation.DOMAIN:
            return {}
        level, seed = self._trainer.level, self._config.seed
        return {"reward_final": ltn_evaluation.compute_normalised_reward(self._agent, level, seed)}


class AxiomFileCallback(FinalRewardCallback):
    """Synchronises the agent with axioms.txt.

    Generated axioms end with a checksum. Any other text is a user's edit, and is pinned.
    """

    template = "axioms.html"

    _file_text = ""  # as last read or written
    _file_error = ""  # why the file is not in force, if it is invalid
    _logged_axioms = ""

    def check_inputs(self) -> None:
        self._agent.theory  # noqa: B018 - the property parses the axioms and trains on them

    def load_files(self) -> None:
        if self._path.exists():
            self._read_axioms()

    def sync(self) -> bool:
        old_axioms = self._agent.theory.text
        old_error = self._file_error
        try:
            if self._file_text or old_error:
                self._read_axioms()
            self._write_axioms()
        except RuleshieldError as error:
            if str(error) != old_error:
                logger.info("%s\nThe earlier axioms stay in force.", error)
            self._file_error = str(error)
        self._log_new_axioms()
        return self._agent.theory.text != old_axioms

    def compute_summary(self) -> dict[str, Any]:
        report = self._agent.theory.satisfaction_report
        axioms = [
            {"line": axiom.line, "text": axiom.text, "satisfaction": round(satisfaction, 4)}
            for axiom, satisfaction in report.satisfaction.items()
        ]
        contradictions = [
            [axiom.line for axiom in contradiction.axioms]
            for contradiction in report.contradictions
        ]
        return {**super().compute_summary(), "axioms": axioms, "contradictions": contradictions}

    def prepare_report(self) -> dict[str, Any]:
        agent = self._agent
        return {
            "verdict": agent.theory.satisfaction_report,
            "origin": "A person wrote them" if agent.pinned_axioms else self._origin,
            "maps": self._compute_initial_maps() if self._domain.simulated else {},
        }

    def format_summary(self) -> list[str]:
        report = self._agent.theory.satisfaction_report
        lines = [f"The axioms are in {self._path}:", *report.format_lines()]
        if self._file_error:
            lines.append(f"{AXIOMS_FILE} is broken, and is not in force.")
        return lines

    @property
    def _path(self) -> Path:
        return self._output_directory / AXIOMS_FILE

    @property
    def _origin(self) -> str:
        return "Induced from rewards" if self._config.priors.induce else "The domain's own"

    def _compute_initial_maps(self) -> dict[str, Any]:
        """Return the map of each class and predicate, as rows, for an episode's first scene."""
        theory, grid = self._agent.theory, self._agent.grid
        percept = LocalPerceptionEnv(self._domain).reset(self._trainer.level, self._config.seed)
        type_maps = grid.compute_type_maps(percept.scene)
        names = (*grid.types[:-1], *theory.map_predicates)  # the last type is the empty cell
        maps = (*type_maps.T[:-1], *theory.compute_maps(type_maps).T)
        return {
            name: cells.reshape(grid.rows, -1).tolist()
            for name, cells in zip(names, maps, strict=True)
        }

    def _read_axioms(self) -> None:
        text = read_text(self._path)
        if not text or text != self._agent.pinned_axioms:
            axioms, _, _ = text.rpartition("#")
            is_generated = text.split() == self._append_checksum(axioms).split()
            if is_generated:
                self._agent.pinned_axioms = ""
            else:
                self._agent.pin_axioms(text, str(self._path))
        self._file_text = text
        self._file_error = ""

    def _write_axioms(self) -> None:
        path, agent = self._path, self._agent
        text = agent.pinned_axioms or self._append_checksum(agent.level_axioms)

        def is_unedited() -> bool:
            return not path.exists() or read_text(path) == self._file_text

        if text != self._file_text and write_bytes(path, text.encode(), only_if=is_unedited):
            self._file_text = text
            if not agent.pinned_axioms:
                record_checksums(self._output_directory, AXIOMS_FILE)

    def _append_checksum(self, axioms: str) -> str:
        """Add the comment that marks generated text. It comes last, to keep the line numbers."""
        axioms = axioms.rstrip()
        checksum = zlib.crc32(axioms.encode())
        return f"{axioms}\n\n# {self._origin} [{checksum:08x}]. Edit this file, and it is yours.\n"

    def _log_new_axioms(self) -> None:
        theory = self._agent.theory
        if theory.text != self._logged_axioms:
            self._logged_axioms = theory.text
            heading = f"step {self._agent.progress.steps:,}: the axioms, with their satisfaction"
            logger.info("\n  ".join([heading, *theory.satisfaction_report.format_lines()]))
