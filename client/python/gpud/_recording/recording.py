"""One call of a function: its stand-ins, what is pending, and the cuts that run it."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _bfloat16, _convert
from .._errors import Error, InvalidError
from .._memory import _Constant
from .._types import Array
from . import graph, plans, sharing, strides
from .explanation import Log, source_line
from .graph import Data, DType, Kind, Node, UnsupportedError
from .standin import StandIn
from .storage import Storage
from .strides import Strides

ARRAY_TYPES = (np.ndarray, _Constant, np.memmap)

# What is pending runs before it takes more memory than this.
_MAX_PENDING = 4096
_MAX_COPIED_BYTES = 1 << 28
# Each recorded write to a part of an array is a pass over all of it.
_MAX_PARTIAL_WRITES = 16

_STANDARD = frozenset(map(np.dtype, "?bBhHiIqQefdFD"))


def is_supported(dtype: DType) -> bool:
    return dtype in _STANDARD or (_bfloat16.is_bfloat16(dtype) and dtype.names is None)


def checked_dtype(given: Any) -> DType:
    dtype: DType = np.dtype(given)
    if not is_supported(dtype):
        raise UnsupportedError(f"it has no dtype {dtype}")
    return dtype


class Recording:
    def __init__(self, placement: plans.Placement, is_strict: bool, log: Log | None) -> None:
        self.placement = placement
        self.is_strict = is_strict
        self.log = log
        self.is_open = True
        self.is_in_handler = False
        self.lock = threading.RLock()  # The body may hand its stand-ins to other threads.
        self.arguments: list[Storage] = []
        self.knows_all_aliases = False
        self._is_refusing = False
        self._clear()

    def _clear(self) -> None:
        self.data = Data()
        self._storages: list[weakref.ref[Storage]] = []  # Those that have a node.
        self._copies = sharing.Copies()
        self._captured: dict[int, tuple[weakref.ref[Array], Array, Node]] = {}
        self._samples: list[tuple[Array, bytes]] = []
        self._checks: list[tuple[Node, str]] = []

    # ---- Making stand-ins ----

    def new(self, node: Node, numpy_strides: Strides = None, is_scalar: bool = False) -> StandIn:
        storage = Storage(node, None, numpy_strides)
        self._storages.append(weakref.ref(storage))
        if self.log:
            self.log.note(node)
        return StandIn(self, storage, node.shape, node.dtype, numpy_strides, is_scalar)

    def over(self, array: Array, is_shared: bool) -> StandIn:
        """A stand-in for an array that exists."""
        storage = Storage(None, array, strides.of_array(array))
        storage.is_shared = is_shared
        x = StandIn(self, storage, array.shape, array.dtype, storage.strides)
        x.is_writable = array.flags.writeable
        return x

    def argument(self, array: Array) -> StandIn:
        x = self.over(array, False)
        x.storage.is_argument = True
        self.arguments.append(x.storage)
        return x

    def adopt(self, item: object) -> StandIn | None:
        """A stand-in for a new array that NumPy has made, if it can have one."""
        if type(item) is not np.ndarray or not is_supported(item.dtype):
            return None
        has_no_gaps = strides.of_array(item) == strides.of_copy(
            item.shape, strides.of_array(item), "K"
        )
        return self.over(item, False) if has_no_gaps else None

    def operand(self, x: Any) -> StandIn:
        """A stand-in of this recording for anything that numpy.asarray would take."""
        if type(x) is StandIn:
            if x.recording is self:
                return x
            x = x.exposed("another call of a gpud.function uses it")
        if type(x) not in ARRAY_TYPES:
            if not isinstance(x, np.generic | int | float | complex | list | tuple | range):
                raise UnsupportedError(f"it got a {type(x).__name__}")
            if not (x := np.asarray(x)).ndim:
                return self.new(self.data.scalar(x[()], checked_dtype(x.dtype)), None, True)
        checked_dtype(x.dtype)
        return self.over(x, True)

    def share(self, storage: Storage) -> None:
        """Notes that the body has got this storage's memory. Nothing may be pending."""
        storage.is_shared = True
        for other in self.arguments if storage.is_argument else ():
            other.is_shared |= np.may_share_memory(storage.memory, other.memory)

    # ---- Reading ----

    def node(self, x: StandIn) -> Node:
        """What a stand-in of this recording holds now."""
        storage = x.storage
        if storage.is_shared:
            return self._capture(x.in_memory())
        whole = storage.node or self._load(storage)
        if not x.views:
            return whole
        if x.last_read is None or x.last_read[0] is not whole or x.last_read[2] is not self.data:
            part = whole
            for view in x.views:
                part = view.read(self.data, part)
            x.last_read = (whole, part, self.data)
        return x.last_read[1]

    def read(self, x: Any) -> Node:
        return self.node(self.operand(x))

    def _load(self, storage: Storage) -> Node:
        array = storage.memory
        assert array is not None
        if storage.is_argument:
            self._samples.append((array, sharing.sample(array)))
        if storage.strides is None or array.ndim > graph.MAX_RANK:
            storage.node = self.data.input(array)
        else:
            # An array that is only transposed or broadcast needs no copy.
            core = array[tuple(slice(None if stride else 1) for stride in array.strides)]
            order = strides.order_of(core.strides)
            loaded = graph.transpose(self.data.input(core.transpose(order)), strides.inverse(order))
            storage.node = graph.broadcast(loaded, array.shape)
        self._storages.append(weakref.ref(storage))
        return storage.node

    def _capture(self, array: Array) -> Node:
        for storage in self.arguments:
            if storage.is_pending and np.may_share_memory(array, storage.memory):
                raise UnsupportedError("it reads an argument that was updated, by another name")
        if not array.ndim:
            return self.data.scalar(array[()], array.dtype)
        copy = self._copies.of(array)
        source, old_copy, node = self._captured.get(id(array), (None, None, None))
        if source is None or node is None or source() is not array or old_copy is not copy:
            node = self.data.input(copy)
            self._captured[id(array)] = (weakref.ref(array), copy, node)
        return node

    def require_none(self, x: Node, message: str) -> None:
        """Has the run raise ValueError, as NumPy would have by now, if any element is true."""
        axes = tuple(range(len(x.shape)))
        self._checks.append(
            (graph.node(Kind.REDUCTION, "any(%s)", (x,), (), x.dtype, axes), message)
        )

    # ---- Writing ----

    def assign(self, target: StandIn, value: Any) -> None:
        """target[...] = value."""
        is_same_storage = type(value) is StandIn and value.storage is target.storage
        if is_same_storage and value.views == target.views and target.is_writable:
            return  # The last part of x[index] += y.
        self.write(target, self.converted(value, target.dtype))

    def converted(self, value: Any, dtype: DType) -> Node:
        """As an assignment to an array of that dtype converts it."""
        if type(value) is not StandIn and not isinstance(value, np.ndarray):
            self.operand(value)
            array = np.empty(np.shape(value), dtype)
            array[()] = value
            return self.read(array)
        node = self.read(value)
        if node.dtype.kind == "c" and dtype.kind not in "cb":
            raise UnsupportedError("it discards an imaginary part")
        return graph.cast(node, dtype)

    def write(self, target: StandIn, new: Node) -> None:
        """`new` has the target's dtype."""
        if not target.is_writable:
            raise ValueError("assignment destination is read-only")
        extra = len(new.shape) - target.ndim
        if extra > 0 and new.shape[:extra] == (1,) * extra:
            new = graph.reshape(new, new.shape[extra:])
        broadcast = graph.broadcast(new, target.shape)
        storage = target.storage
        is_partial = target.size * target.itemsize < self._nbytes(storage)
        if not self._can_defer(storage, is_partial):
            value = self.new(new)
            self.run_pending("an array is updated in its own memory")
            target.in_memory()[...] = value.in_memory()
            return
        if target.views:
            wholes = [storage.node or self._load(storage)]
            for view in target.views[:-1]:
                wholes.append(view.read(self.data, wholes[-1]))
            for view, whole in zip(target.views[::-1], wholes[::-1], strict=True):
                new = view.write(self.data, whole, new)
        else:
            new = broadcast
        if storage.node is None:
            self._storages.append(weakref.ref(storage))
        storage.node, storage.is_pending = new, True
        storage.partial_writes += is_partial
        storage.memory = storage.memory if storage.is_argument else None
        if self.log:
            self.log.note(new)

    @staticmethod
    def _nbytes(storage: Storage) -> int:
        whole = storage.node if storage.memory is None else storage.memory
        return 0 if whole is None else whole.nbytes

    def _can_defer(self, storage: Storage, is_partial: bool) -> bool:
        """Whether nothing could tell that a write has not happened yet."""
        if storage.is_shared or (is_partial and storage.partial_writes >= _MAX_PARTIAL_WRITES):
            return False
        if not storage.is_argument or (storage.is_pending and not is_partial):
            return True
        # Writing all of an argument back could undo what another thread does to the rest of it.
        if is_partial or not self.knows_all_aliases or 0 in (storage.strides or ()):
            return False
        others = (other.memory for other in self.arguments if other is not storage)
        return not any(np.may_share_memory(storage.memory, other) for other in others)

    # ---- Running ----

    def enter_handler(self) -> bool:
        """Returns whether one was running already. A handler's nodes would not survive a cut."""
        if self.is_in_handler:
            return True
        if len(self._storages) > _MAX_PENDING or self._copies.nbytes > _MAX_COPIED_BYTES:
            self.run_pending("too much is pending")
        self.is_in_handler = True
        return False

    @contextlib.contextmanager
    def refused(self, reason: str) -> Iterator[None]:
        """Around NumPy's run of a call that a handler refused. NumPy's own error comes first."""
        with self.lock:
            self.run_pending(reason, is_avoidable=True)
        was_refusing, self._is_refusing = self._is_refusing, True
        try:
            yield
        finally:
            self._is_refusing = was_refusing
        self._check_strict(reason)

    def cut(self, reason: str) -> None:
        """Runs what is pending, because the body needs data."""
        if not self.is_open:
            return
        with self.lock:
            if self.is_in_handler:
                raise UnsupportedError("an argument's value has to be read")
            if not self._is_refusing:
                self._check_strict(reason)
            self.run_pending(reason, is_avoidable=not self._is_refusing)

    def _check_strict(self, reason: str) -> None:
        if self.is_strict and not self.log:
            raise InvalidError(
                f"function: strict=True forbids the cut at {source_line()}: {reason}"
            )

    def run_pending(self, reason: str | None, is_avoidable: bool = False) -> None:
        """Computes every storage that is still alive. Afterwards no storage has a node."""
        alive = [storage for ref in self._storages if (storage := ref())]
        pending = {storage: self._output(storage) for storage in alive if storage.is_pending}
        outputs = tuple(dict.fromkeys([*pending.values(), *(node for node, _ in self._checks)]))
        if outputs:
            self._compute(outputs, pending)
        if self.log and reason and (outputs or is_avoidable):
            self.log.add_cut(reason)
        for storage in alive:
            storage.node, storage.is_pending = None, False
        self._clear()

    @staticmethod
    def _output(storage: Storage) -> Node:
        """The storage's elements, in the order in which NumPy would keep them."""
        node = storage.node
        assert node is not None
        if storage.strides is not None:
            node = graph.transpose(node, strides.order_of(storage.strides))
        return graph.elementwise("%s", node.dtype, node) if node.kind is Kind.INPUT else node

    def _compute(self, outputs: tuple[Node, ...], pending: dict[Storage, Node]) -> None:
        for array, sample in self._samples:
            if sharing.sample(array) != sample:
                raise InvalidError(
                    "function: an argument changed between its use and the run, through another "
                    "name for its memory or in another thread; pass a copy of it"
                )
        targets = {
            node: storage.memory
            for storage, node in pending.items()
            if storage.memory is not None and self._can_receive(storage.memory)
        }
        observe = self.log.add_plan if self.log else None
        values = plans.compute(outputs, self.data, self.placement, targets, observe)
        for node, message in self._checks:
            if values[node]:
                raise ValueError(message)
        taken = set(targets)
        for storage, node in pending.items():
            array = values[node]
            if storage.memory is None:
                array = array.copy() if node in taken else array
                taken.add(node)
            if storage.strides is not None:
                array = array.transpose(strides.inverse(strides.order_of(storage.strides)))
            if storage.memory is None:
                storage.memory = array
            elif storage.memory is not array:
                storage.memory[...] = array

    def _can_receive(self, memory: Array) -> bool:
        inputs = self.data.arrays
        return _convert.is_dense(memory) and not any(np.may_share_memory(memory, x) for x in inputs)

    def close(self, has_failed: bool, runs_pending: bool = True) -> None:
        """Stand-ins that outlive the call act as their arrays from now on."""
        with self.lock:
            try:
                if runs_pending:
                    with contextlib.suppress(*(Error, ValueError) if has_failed else ()):
                        self.run_pending(None)
            finally:
                self.is_open = False
                self.arguments = []
                self._clear()
