"""Averaging members, with weights that suit the held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spmn_common.arrays import Floats, dot
from spmn_planning.circuit.bundles import Bundle, node_count
from spmn_planning.learning.mixtures.members import Member, Recipe

_EM_STEPS = 15
_PRIOR_ROWS = 4.0
"""How many rows' worth of belief each member starts with, which evens out the weights."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: list[tuple[Recipe, Member]]
    weights: Floats
    row_shares: Floats
    """Each held-out row's share of them all."""
    log_likelihoods: Floats
    losses: Floats
    """For each member, how far the mean log-likelihood would fall without it."""

    @classmethod
    def of(cls, members: list[tuple[Recipe, Member]], counts: Floats) -> Self:
        scores = np.array([member.log_likelihoods for _, member in members])
        most = scores.max(axis=0)
        ratios, weights = np.exp(scores - most), np.full(len(members), 1 / len(members))
        for _ in range(_EM_STEPS):
            mixed = np.einsum("m,mr->r", weights, ratios)
            weights = weights * np.einsum("mr,r->m", ratios, counts / mixed) + _PRIOR_ROWS
            weights /= weights.sum()
        shares, mixed = counts / counts.sum(), np.einsum("m,mr->r", weights, ratios)
        losses = np.full(1, np.inf)
        if len(members) > 1:
            kept = np.maximum(1 - weights[:, None] * ratios / mixed, 1e-15)
            losses = np.log1p(-weights) - np.einsum("mr,r->m", np.log(kept), shares)
        return cls(members, weights, shares, most + np.log(mixed), losses)

    @property
    def log_likelihood(self) -> float:
        return dot(self.row_shares, self.log_likelihoods)

    @property
    def bundles(self) -> tuple[Bundle, ...]:
        return tuple(
            member.bundle._replace(shares=member.bundle.shares * weight)
            for (_, member), weight in zip(self.members, self.weights, strict=True)
        )

    def merit(self, log_likelihoods: Floats) -> float:
        """The mean log-likelihood if a newcomer with these took an equal share."""
        size = len(self.members)
        mixed = np.logaddexp(self.log_likelihoods + np.log(size), log_likelihoods)
        return dot(self.row_shares, mixed) - np.log(size + 1)

    def pruned(self, counts: Floats, most_nodes: int) -> Self:
        """Without the members that add nothing, or add least for their size if it is too large."""
        ensemble = self
        while len(ensemble.members) > 1:
            sizes = [member.bundle.nodes for _, member in ensemble.members]
            if ensemble.losses.min() > 0 and node_count(ensemble.bundles) <= most_nodes:
                break
            worst = np.argmin(np.minimum(ensemble.losses, ensemble.losses / sizes))
            rest = [each for index, each in enumerate(ensemble.members) if index != worst]
            ensemble = self.of(rest, counts)
        return ensemble
