"""All that was learned from some episodes: the template, and where they went."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from spmn_common.arrays import Floats
from spmn_planning.data.steps import Steps
from spmn_planning.templates.compiling import Compiled
from spmn_planning.templates.scoring import score_steps
from spmn_planning.templates.template import Posterior, Template
from spmn_planning.templates.visits import Visits

# Reading episodes needs pandas, which takes longer to import than a loaded model takes to decide.
if TYPE_CHECKING:
    from spmn_planning.templates.episodes import Episodes


@dataclass(frozen=True)
class Origin:
    """What the episodes said of themselves. See `Trajectories`."""

    problem: str | None = None
    columns: dict[str, Any] | None = None
    preconditions: str | None = None


@dataclass(frozen=True, eq=False)
class LearnedDynamics:
    template: Template
    starts: Visits
    seen: Visits
    origin: Origin
    posterior: Posterior | None = None
    """Once it has been updated."""

    @classmethod
    def of(cls, template: Template, episodes: "Episodes", origin: Origin) -> Self:
        return cls(template, Visits.of(episodes.starts), Visits.in_steps(episodes.steps), origin)

    @functools.cached_property
    def compiled(self) -> Compiled:
        return Compiled(self.template, self.starts)

    def log_likelihood(self, data: Any) -> Floats:
        episodes = self._encoded(data, is_strict=False)
        steps = Steps.of(episodes.coded)
        scores = score_steps(self.template, steps)
        return np.bincount(steps.episode, scores.log_likelihoods, len(episodes))

    def updated(self, data: Any, forgetting: float) -> Self:
        from spmn_planning.templates.updating import updated

        episodes = self._encoded(data, is_strict=True)
        steps = Steps.of(episodes.coded)
        template, posterior = updated(self.template, self.posterior, self.seen, steps, forgetting)
        return dataclasses.replace(
            self,
            template=template,
            starts=Visits.merged([self.starts, Visits.of(episodes.starts)]),
            seen=Visits.merged([self.seen, Visits.in_steps(steps)]),
            posterior=posterior,
        )

    def _encoded(self, data: Any, is_strict: bool) -> "Episodes":
        from spmn_planning.data.long_tables import as_trajectories
        from spmn_planning.templates.episodes import Episodes

        scope = self.template.scope
        data = as_trajectories(data, self.origin.columns)
        episodes = Episodes.like(data, scope.observations, scope.action, is_strict)
        return episodes.remembering(*scope.registers)
