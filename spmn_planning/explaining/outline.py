"""The top of a network as a tree of captions, ready to be printed or drawn."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from spmn_planning.circuit.arrays import BRANCH, LEAF, MAX, NONE, PRODUCT, SUM, UTILITY
from spmn_planning.circuit.network import Network
from spmn_planning.circuit.passes import node_values
from spmn_planning.explaining.conditions import describe_values
from spmn_planning.models.protocol import LearnedModel

if TYPE_CHECKING:
    from spmn_planning.templates.template import Template

OMITTED = -1
_MOST_CHILDREN = 8


@dataclass
class Box:
    kind: int
    caption: str
    edge: str = ""
    """The caption of the edge from its parent."""
    is_chosen: bool = False
    children: list["Box"] = field(default_factory=list)

    def lines(self, indent: str = "") -> Iterator[str]:
        """Those beneath it, as indented text."""
        for child in self.children:
            is_last = child is self.children[-1]
            edge = child.edge and f"[{child.edge}{' *' * child.is_chosen}] ".replace("\n", ", ")
            yield indent + ("└─ " if is_last else "├─ ") + edge + child.caption.replace("\n", ": ")
            yield from child.lines(indent + ("   " if is_last else "│  "))


def outline(model: LearnedModel, most_boxes: int) -> Box:
    """Unfold the network breadth first. A shared node appears once for each way to it."""
    source: Any = getattr(model, "template", model)
    reader, top = _Reader(source), len(source.circuit.kind) - 1
    root = reader.box(top)
    queue, spare = deque([(root, top)]), most_boxes - 1
    while queue:
        box, node = queue.popleft()
        edges = reader.edges(node)
        shown = edges if len(edges) <= _MOST_CHILDREN else edges[: _MOST_CHILDREN - 1]
        if len(shown) > spare:
            box.caption += " …"
            continue
        spare -= len(shown)
        for child, caption, is_chosen in shown:
            box.children.append(reader.box(child, caption, is_chosen))
            queue.append((box.children[-1], child))
        if more := len(edges) - len(shown):
            box.children.append(Box(OMITTED, f"{more:,} more"))
    return root


class _Reader:
    def __init__(self, model: "Network | Template") -> None:
        self._circuit, self._schema = model.circuit, model.schema
        self._values = node_values(model.circuit, True)

    def box(self, node: int, edge: str = "", is_chosen: bool = False) -> Box:
        circuit, schema = self._circuit, self._schema
        kind, index = int(circuit.kind[node]), circuit.variable[node]
        weights = circuit.weight[circuit.first[node] : circuit.first[node + 1]]
        if kind == UTILITY:
            utility = schema.utilities[index]
            caption = f"{utility.name}\n{_number(-weights[0] if utility.is_cost else weights[0])}"
        elif kind == LEAF and schema.variables[index].cuts:
            variable = schema.variables[index]
            mean = weights @ variable.means
            shown = _number(mean) if variable.kind == "number" else variable.shown(mean)
            caption = f"{variable.name}\nmean {shown}"
        elif kind == LEAF:
            label = schema.variables[index].labels[weights.argmax()]
            caption = f"{schema.names[index]}\nP({label}) = {weights.max():.2f}"
        elif kind == MAX:
            caption = f"max\n{schema.names[index]}"
        else:
            caption = "×" if kind == PRODUCT else "+"
        return Box(kind, caption, edge, is_chosen)

    def edges(self, node: int) -> list[tuple[int, str, bool]]:
        """Each child, the caption of the edge to it, and whether the policy takes that edge."""
        circuit = self._circuit
        slots = slice(*circuit.first[node : node + 2])
        kind, children, weights = circuit.kind[node], circuit.child[slots], circuit.weight[slots]
        if kind in (LEAF, UTILITY):
            return []
        if kind == PRODUCT:
            # Inner nodes first, so that a long list of leaves does not hide them.
            return [
                (child, "", False)
                for child in sorted(children, key=lambda c: circuit.kind[c] < SUM)
            ]
        if circuit.variable[node] == NONE:
            return [(children[i], f"{weights[i]:.2g}", False) for i in np.argsort(-weights)]
        variable = self._schema.variables[circuit.variable[node]]
        if kind == MAX:
            tried = np.flatnonzero(circuit.support[slots])
            worth = weights + self._values[children]
            groups: dict[tuple[int, float], list[str]] = {}
            for code in tried[np.argsort(-worth[tried], kind="stable")]:
                groups.setdefault((children[code], worth[code]), []).append(
                    str(variable.labels[code])
                )
            return [
                (child, f"{' or '.join(labels)}\nEU {_number(value)}", rank == 0)
                for rank, ((child, value), labels) in enumerate(groups.items())
            ]
        inside = set(range(circuit.low[node], circuit.high[node] + 1))
        everything = range(len(variable.labels))
        sides = (
            [{code} for code in everything] if kind == BRANCH else [inside, {*everything} - inside]
        )
        return [
            (child, f"{describe_values(variable, codes)}\n{weight:.2g}", False)
            for child, codes, weight in zip(children, sides, weights, strict=True)
        ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
