"""Finding a hierarchy that is written inside a user's function, so that it can be centred like any other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from bothways.compiler.derivatives import pulled_back
from bothways.compiler.graph import Node, apply, constant, dependents, is_map, ordered, spread, substituted
from bothways.compiler.tracer import Tracer
from bothways.models.custom.compiled import Compiled, Graph


@dataclass(frozen=True, eq=False)
class Hint:
    """The location and the scale of a vector's elements, as nodes of the `inputs` of its `parents`."""

    location: Node
    scale: Node
    inputs: Mapping[str, Node]
    parents: frozenset[str]

    def spread(self, terms: Mapping[str, Node]) -> tuple[Tracer, Tracer]:
        nodes = substituted(
            [self.location, self.scale], {self.inputs[name]: terms[name] for name in self.parents}
        )
        location, scale = (Tracer(each, (each.size,)) for each in nodes)
        return location, scale


def hints(function: Compiled) -> dict[str, Hint]:
    """For each free vector whose distance from something is squared and weighed by another parameter."""
    found: dict[str, Hint] = {}
    blocks = function.parameters.blocks
    ancestors = {name: set(block.parents) for name, block in blocks.items()}
    for name, block in blocks.items():
        is_free = block.is_direct and not (
            block.is_dependent or function.parameters.box.bounded[function.parameters.spans[name]].any()
        )
        hint = _hint(function.graph, name) if is_free and block.count > 1 else None
        if hint and name not in _closure(ancestors, hint.parents):
            found[name], ancestors[name] = hint, set(hint.parents)
    return found


def _closure(ancestors: Mapping[str, set[str]], names: frozenset[str] | set[str]) -> set[str]:
    return set(names).union(*(_closure(ancestors, ancestors[name]) for name in names))


def _hint(graph: Graph, name: str) -> Hint | None:
    vector, order = graph.inputs[name], ordered([graph.rows])
    varying, linear = dependents(order, [vector]), {vector}
    for node in order:
        if node.op != "map" or node.size != vector.size or linear.isdisjoint(node.args):
            continue
        others = [each for each in node.args if each not in linear]
        if is_map(node, "square") or (is_map(node, "multiply") and node.args[0] is node.args[1]):
            if hint := _of_square(graph, vector, node):
                return hint
        # A distance from data is a measurement, and no hierarchy.
        elif not any(x in varying or (x.op == "constant" and x.size > 1) for x in others) and _is_linear(
            node, linear
        ):
            linear.add(node)
    return None


def _is_linear(node: Node, linear: set[Node]) -> bool:
    if node.attribute in ("multiply", "divide"):
        return node.args[1] not in linear or (node.attribute == "multiply" and node.args[0] not in linear)
    return node.attribute in ("add", "subtract", "negative")


def _of_square(graph: Graph, vector: Node, square: Node) -> Hint | None:
    """The density is about -precision · (vector - location)² / 2, which the derivatives reveal."""
    ones, distance = spread(constant(1), vector.size), square.args[0]
    (slope,) = pulled_back([(distance, ones)], [vector])
    (weight,) = pulled_back([(graph.rows, spread(constant(1), graph.rows.size))], [square])
    location = -substituted([distance], {vector: spread(constant(0), vector.size)})[0] / slope
    (precision,) = substituted([-2 * weight * apply("square", slope)], {vector: location})
    scale = 1 / apply("sqrt", apply("absolute", precision))
    reached, of_scale = set(ordered([location, scale])), set(ordered([scale]))
    parents = frozenset(name for name, x in graph.inputs.items() if x in reached)
    is_simple = len(of_scale) <= _MOST_NODES and all(x.size <= vector.size for x in of_scale)
    if not is_simple or of_scale.isdisjoint(graph.inputs.values()):
        return None
    return Hint(location, scale, graph.inputs, parents)


# A weight that takes more nodes than this is some function of the data, and no scale of a prior.
_MOST_NODES = 40
