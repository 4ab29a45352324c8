"""Values in tuples, lists and dicts."""

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

# By the identity of each list and dict: itself, and what stands for it.
Replaced: TypeAlias = dict[int, tuple[Any, Any]]

_DICTS = frozenset([dict, OrderedDict, defaultdict])


def map_leaves(function: Callable[[Any], Any], tree: Any, replaced: Replaced | None = None) -> Any:
    """The tree with function(leaf) for each leaf. A container is new only if a leaf in it is."""
    kind = type(tree)
    is_tuple = kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))
    if not is_tuple and kind is not list and kind not in _DICTS:
        return function(tree)
    replaced = {} if replaced is None else replaced
    if not is_tuple:
        if id(tree) in replaced:
            return replaced[id(tree)][1]
        replaced[id(tree)] = (tree, tree)  # In case that it contains itself.
    old = tree if is_tuple or kind is list else tree.values()
    new = [map_leaves(function, item, replaced) for item in old]
    if all(map(operator.is_, old, new)):
        return tree
    if is_tuple:
        return tuple(new) if kind is tuple else kind._make(new)
    container: Any = new
    if kind is not list:
        container = tree.copy()  # This keeps a defaultdict's factory.
        container.update(zip(tree, new, strict=True))
    replaced[id(tree)] = (tree, container)
    return container


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found
