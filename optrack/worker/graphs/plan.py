"""Works out, as a graph is compiled, how eager can arrive at each of its results.

Inductor's passes rewrite the joint graph of forward and backward, split it, and rewrite each half again. A result is
taken from the joint graph as it was before any of that, wherever this half's inputs and random numbers suffice for it.
Any other result is taken from the half, as it was before its own passes.
"""

from __future__ import annotations

import copy
import itertools
from collections import Counter
from operator import attrgetter, getitem
from typing import Any, NamedTuple

import torch
from torch._inductor import lowering

from . import Unproven
from .draws import RNG_WRAPPERS, drawing_op, may_draw, op_name

#: In a node's `meta`: the joint graph's number, the node's own name, and the name of the node that it stands for.
_TAG = "optrack_origin"
SEEDS, RANDOM, RANDINT = (f"prims::inductor_{name}" for name in ("seeds", "random", "randint"))
_REPLACED = ("aten::rand", "aten::randn", "aten::randint")
_joint_numbers = itertools.count()
_joints: dict[int, dict[str, Any]] = {}


def _for_eager(subgraph: Any) -> Any:
    """Flex attention maps it over every score, and would convert them one at a time."""
    own = copy.deepcopy(subgraph)
    for node in own.graph.find_nodes(op="call_function", target=torch.ops.prims.convert_element_type.default):
        node.target = torch.ops.aten.to.dtype
    own.recompile()
    return own


def _snapshot(module: Any) -> dict[str, Any]:
    """A copy of each node, by name and in order. Passes change the graph in place."""
    graph, copies = torch.fx.Graph(), dict[Any, Any]()
    for node in module.graph.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        if node.op == "get_attr":
            value = attrgetter(node.target)(module)
            copies[node].meta["constant"] = _for_eager(value) if isinstance(value, torch.fx.GraphModule) else value
    return {node.name: each for node, each in copies.items()}


def _outputs(nodes: Any) -> list[Any]:
    return list(torch.utils._pytree.tree_leaves(list(nodes)[-1].args))


class Joint:
    """Make it before the joint graph's passes, and call `mark` after them."""

    def __init__(self, module: Any) -> None:
        self._number, self._nodes = next(_joint_numbers), _snapshot(module)
        self._outputs = [getattr(each, "name", None) for each in _outputs(module.graph.nodes)]
        for node in module.graph.nodes:
            node.meta[_TAG] = (self._number, node.name, node.name)

    def mark(self, module: Any) -> None:
        _joints[self._number] = self._nodes
        for name, node in zip(self._outputs, _outputs(module.graph.nodes)):
            if name and isinstance(node, torch.fx.Node) and node.op == "call_function":
                node.meta[_TAG] = (self._number, node.name, name)


def _form(node: Any) -> str:
    """As text, since comparing symbolic sizes would add guards."""
    value = node.meta.get("val")
    return f"{value.dtype}{value.shape}" if isinstance(value, torch.Tensor) else ""


def _origin(name: str, node: Any) -> Any:
    """Its counterpart in the joint graph. A pass may hand a node's `meta` on, or its name, but never both."""
    number, own_name, origin = node.meta.get(_TAG, (None, None, None))
    found = _joints[number][origin] if number in _joints and own_name == name else None
    return found if found is not None and _form(found) == _form(node) else None


def _refuse_effects(nodes: Any, inner: bool = False) -> None:
    """Running the graph again must change nothing for the program."""
    for node in nodes:
        if node.op == "get_attr":
            value = attrgetter(node.target)(node.graph.owning_module) if inner else node.meta["constant"]
            if isinstance(value, torch.fx.GraphModule):
                _refuse_effects(value.graph.nodes, inner=True)
        if node.op != "call_function":
            continue
        name = op_name(node.target) or getattr(node.target, "__name__", "")
        writes_an_input = name == "aten::copy" and not inner and node.args[0].op == "placeholder"
        if "c10d" in name or name.startswith(("symm_mem::", "_dtensor::")):
            raise Unproven(f"It talks to other processes ({name}), so it cannot be run twice.")
        if name == "with_effects" or (op_name(node.target) and node.target._schema.is_mutable and not writes_an_input):
            raise Unproven(f"It has an effect beyond its results ({name}), so it cannot be run twice.")
        hidden = inner and (name == SEEDS or may_draw(node.target, node.args, node.kwargs))
        if hidden or ("rng" in name and name not in RNG_WRAPPERS) or "philox" in name or "rand_eager" in name:
            raise Unproven(f"It draws random numbers in a way that eager cannot follow ({name}).")


class Result(NamedTuple):
    """An output of the compiled graph, or an input that it writes to."""

    place: int
    is_input: bool
    #: The node whose value it should have.
    node: Any


class Plan:
    """Make it before the half's own passes."""

    def __init__(self, module: Any) -> None:
        named = _snapshot(module)
        self.nodes = list(named.values())
        _refuse_effects(self.nodes)
        self.inputs = [node for node in self.nodes if node.op == "placeholder"]
        self._origins = {node: origin for name, node in named.items() if (origin := _origin(name, node))}
        calls = [node for node in self.nodes if node.op == "call_function"]
        #: For each call of a library that draws random numbers: how many calls of its op come before it.
        self.draws, counts = dict[Any, int](), Counter[str]()
        for node in (node for node in calls if may_draw(node.target, node.args, node.kwargs)):
            name = op_name(drawing_op(node.target, node.args)[0])
            self.draws[node], counts[name] = counts[name], counts[name] + 1
        self.is_random = bool(self.draws) or any(op_name(node.target) == SEEDS for node in calls)
        #: The joint graph's nodes that take their values from this half.
        self.links = {self._origins[node]: node for node in self.inputs if node in self._origins}
        self._link_random_ops()
        written = [node for node in calls if node.target is torch.ops.aten.copy_.default]
        outputs = [(place, node) for place, node in enumerate(_outputs(self.nodes)) if _is_computed(node)]
        self.results = [Result(place, False, node) for place, node in outputs]
        self.results += [Result(self.inputs.index(node.args[0]), True, node) for node in written]
        position = {node: number for number, node in enumerate(self.nodes)}
        self.results.sort(key=lambda result: position[result.node])
        reachable = self._reachable()
        #: By a result's node, the one that eager works out in its stead.
        self.sources = {n: self._origins[n] if self._origins.get(n) in reachable else n for *_, n in self.results}

    def _link_random_ops(self) -> None:
        """A pass has put Inductor's own op in the place of each `rand`. It is found through a node that uses it."""
        for node, origin in self._origins.items():
            if node in self.draws:
                self.draws[origin] = self.draws[node]
            elif node.target is origin.target:
                for now, before in zip(node.args, origin.args):
                    replaced = isinstance(before, torch.fx.Node) and op_name(before.target) in _REPLACED
                    if replaced and isinstance(now, torch.fx.Node) and _form(now) == _form(before):
                        self.links[before] = now

    def _reachable(self) -> set[Any]:
        found = set(self.links)
        for graph in {origin.graph for origin in self._origins.values()}:
            for node in graph.nodes:
                unseen = may_draw(node.target, node.args, node.kwargs) and node not in self.draws
                if node.op != "placeholder" and not unseen and found.issuperset(node.all_input_nodes):
                    found.add(node)
        return found

    def take_as_given(self, result: Result) -> None:
        if result.node in self._origins:
            self.links[self._origins[result.node]] = result.node

    def made_of_random_numbers_alone(self) -> list[Result]:
        """Such as a dropout mask that is saved for the backward graph."""
        alone: set[Any] = set()
        for node in self.nodes:
            tensors = [each for each in node.all_input_nodes if _form(each)]
            if op_name(node.target) in (RANDOM, RANDINT) or (tensors and alone.issuperset(tensors)):
                alone.add(node)
        return [result for result in self.results if result.node in alone]


def _is_computed(node: Any) -> bool:
    """A library's further outputs, such as attention's seeds and padded sums, are partly left as they were found."""
    if not isinstance(node, torch.fx.Node) or node.op != "call_function":
        return False
    maker = node
    while maker.target is getitem:
        maker = maker.args[0]
    op = maker.args[0] if getattr(maker.target, "__name__", "") in RNG_WRAPPERS else maker.target
    has_workspace = any(word in op_name(op) for word in ("attention", "rnn", "cudnn", "miopen", "embedding_bag"))
    return not (maker is not node and node.args[1] and has_workspace and op in lowering.fallbacks)
