"""The elements that an array and its views share."""

from .._types import Array
from .graph import Node
from .strides import Strides


class Storage:
    """The elements are in `memory`, unless it is pending: then `node` says how to compute them.

    An argument keeps its memory while it is pending, and the new elements are written there.
    """

    __slots__ = (
        "__weakref__",
        "is_argument",
        "is_pending",
        "is_shared",
        "memory",
        "node",
        "partial_writes",
        "strides",
    )

    def __init__(self, node: Node | None, memory: Array | None, strides: Strides) -> None:
        self.node = node
        self.memory = memory
        self.strides = strides
        self.is_pending = memory is None
        self.is_argument = False
        self.is_shared = False  # The body has the memory itself, and may use it at any time.
        self.partial_writes = 0
