"""The object that a body gets in place of an array, and how calls on it are recorded or run."""

import functools
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._errors import Error, InvalidError
from .._trees import leaves, map_leaves
from .._types import Array
from .graph import Data, DType, Node, Shape, UnsupportedError
from .storage import Storage
from .strides import Strides
from .views import View

if TYPE_CHECKING:
    from .recording import Recording

Handler = Callable[..., Any]
_H = TypeVar("_H", bound=Handler)

# For each function of NumPy, what records it. A handler takes the recording, and then NumPy's
# arguments. If it raises, NumPy runs the call, and so invalid calls get NumPy's own errors.
HANDLERS: dict[object, Handler] = {}

_REFUSALS = (UnsupportedError, TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)
_PLAIN_RESULTS = (np.generic, np.dtype, int, float, complex, str, bytes, type(None))
# NumPy's default for `keepdims` and others. Code that wraps its functions passes it on.
_NOT_GIVEN = np._NoValue

# NumPy's generators shuffle anything but a true array by swapping views, which loses rows. Their
# warning is the only sign of the call.
warnings.filterwarnings("error", "you are shuffling a 'StandIn'", UserWarning)


class StandIn:
    """An array or a NumPy scalar that may not have been computed yet: some views of a storage."""

    __slots__ = (
        "__weakref__",
        "_dtype",
        "_shape",
        "is_scalar",
        "is_writable",
        "last_read",
        "numpy_strides",
        "recording",
        "storage",
        "views",
    )

    def __init__(
        self,
        recording: "Recording",
        storage: Storage,
        shape: Shape,
        dtype: DType,
        strides: Strides,
        is_scalar: bool = False,
    ) -> None:
        self.recording = recording
        self.storage = storage
        self._shape = shape
        self._dtype = dtype
        self.numpy_strides = strides
        self.is_scalar = is_scalar
        self.is_writable = not is_scalar
        self.views: tuple[View, ...] = ()
        # The storage's node, this view of it, and the Data that both belong to.
        self.last_read: tuple[Node, Node, Data] | None = None

    def viewed(self, view: View, shape: Shape, strides: Strides, dtype: Any = None) -> "StandIn":
        dtype = self._dtype if dtype is None else dtype
        other = StandIn(self.recording, self.storage, shape, dtype, strides)
        other.views, other.is_writable = (*self.views, view), self.is_writable
        return other

    def in_memory(self) -> Array:
        """Its part of the storage's memory."""
        array = self.storage.memory
        if array is None:
            raise Error("this array was never computed, because its gpud.function failed")
        for view in self.views:
            array = view.of(array)
        return array

    def computed(self, reason: str) -> Any:
        """The array or scalar itself, once all that is pending has run."""
        self.recording.cut(reason)
        return self.in_memory()[()] if self.is_scalar else self.in_memory()

    def exposed(self, reason: str) -> Any:
        """Likewise, for a caller that may keep it."""
        value = self.computed(reason)
        if not self.is_scalar:
            self.recording.share(self.storage)
        return value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that isinstance() takes the branch that it would take without gpud.function."""
        if not self.is_scalar:
            return np.ndarray
        # ml_dtypes would believe it too, and read this object's memory as a bfloat16.
        return np.generic if self._dtype.kind == "V" else self._dtype.type

    @property
    def shape(self) -> Shape:
        return self._shape

    @shape.setter
    def shape(self, _: object) -> None:
        raise InvalidError("function: a stand-in's shape cannot be set; write x = x.reshape(shape)")

    @property
    def dtype(self) -> DType:
        return self._dtype

    @dtype.setter
    def dtype(self, _: object) -> None:
        raise InvalidError("function: a stand-in's dtype cannot be set; write x = x.view(dtype)")

    @property
    def flat(self) -> Any:
        return run_in_numpy(_named(lambda x: x.flat, "flat"), self)

    @flat.setter
    def flat(self, values: object) -> None:
        run_in_numpy(_named(lambda x, new: setattr(x, "flat", new), "flat"), self, values)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return functools.reduce(operator.mul, self._shape, 1)

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not self._shape:
            raise TypeError("iteration over a 0-d array")
        return (self[index] for index in range(self._shape[0]))

    def __getitem__(self, index: object) -> Any:
        return call(self.recording, operator.getitem, (self, index), {})

    def __setitem__(self, index: object, value: object) -> None:
        call(self.recording, operator.setitem, (self, index, value), {})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        value = (self.computed if copy else self.exposed)("it is converted to a NumPy array")
        return np.array(value, dtype, copy=None if self.is_scalar else copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return call(self.recording, function, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return call(self.recording, function, arguments, keywords)

    def __array_namespace__(self, *, api_version: Any = None) -> Any:
        return np.empty(0).__array_namespace__(api_version=api_version)

    def __getattr__(self, name: str) -> Any:
        """The attributes that cannot be recorded."""
        if name == "__array_interface__":
            raise AttributeError(f"a stand-in of gpud.function has no {name}; pass np.asarray(x)")
        is_hidden = name.startswith("_") and name not in ("__dlpack__", "__dlpack_device__")
        if is_hidden or name in StandIn.__slots__ or not hasattr(self.__class__, name):
            raise AttributeError(f"'{self.__class__.__name__}' object has no attribute {name!r}")
        if name in ("resize", "setflags"):
            raise InvalidError(f"function: a stand-in has no {name}; call it on np.array(x)")
        if callable(getattr(self.__class__, name)):
            return functools.partial(run_in_numpy, _method(name), self)
        getter = _named(lambda x: getattr(x, name), name)
        return run_in_numpy(getter, self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.computed("it is pickled").__reduce_ex__(protocol)


def _named(function: Handler, name: str) -> Handler:
    function.__name__ = name
    return function


def _method(name: str) -> Handler:
    return _named(lambda x, /, *given, **named: getattr(x, name)(*given, **named), name)


def _add_reads() -> None:
    def add(name: str, function: Callable[..., Any]) -> None:
        def read(self: StandIn, *others: Any) -> Any:
            return function(self.computed("its value is read"), *others)

        setattr(StandIn, f"__{name}__", read)

    builtins: list[Any] = [bool, int, float, complex, str, repr, format, hash, round]
    for function in (*builtins, operator.index, operator.contains):
        add(function.__name__, function)
    add("trunc", lambda value: value.__trunc__())


_add_reads()


def handles(*functions: object, method: str = "", attribute: str = "") -> Callable[[_H], _H]:
    """Registers a handler for NumPy's functions, and perhaps for a method or an attribute."""

    def register(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(functions, handler))
        if method:
            add_method(method, _method(method), handler)
        if attribute:
            getter = _named(lambda x: getattr(x, attribute), attribute)
            HANDLERS[getter] = handler
            setter = _named(lambda x, value: setattr(x, attribute, value), attribute)
            HANDLERS[setter] = lambda recording, x, new: recording.assign(getter(x), new)
            read = lambda x: call(x.recording, getter, (x,), {})  # noqa: E731
            write = lambda x, value: call(x.recording, setter, (x, value), {})  # noqa: E731
            setattr(StandIn, attribute, property(read, write if attribute != "T" else None))
        return handler

    return register


def add_method(name: str, function: Handler, handler: Handler) -> None:
    """`function` does the same to an array."""
    HANDLERS[function] = handler

    def method(self: StandIn, /, *arguments: Any, **keywords: Any) -> Any:
        return call(self.recording, function, (self, *arguments), keywords)

    setattr(StandIn, name, method)


def call(recording: "Recording", function: Any, arguments: Any, keywords: Any) -> Any:
    """Records a call, or else has NumPy run it."""
    handler = HANDLERS.get(function)
    if not recording.is_open:  # The stand-in has outlived its call, but others may be in one.
        others = (x.recording for x in leaves((arguments, keywords)) if type(x) is StandIn)
        recording = next((other for other in others if other.is_open), recording)
    if handler is None or not recording.is_open:
        return run_in_numpy(function, *arguments, **keywords)
    with recording.lock:
        was_in_handler = recording.enter_handler()
        try:
            for x in arguments:
                if x is _NOT_GIVEN:
                    raise UnsupportedError("a positional argument is NumPy's mark for no value")
            given = keywords and {name: x for name, x in keywords.items() if x is not _NOT_GIVEN}
            return handler(recording, *arguments, **given)
        except _REFUSALS as refusal:
            if was_in_handler or isinstance(refusal, Error):
                raise
            why = str(refusal)
        finally:
            recording.is_in_handler = was_in_handler
    with recording.refused(_reason(function, why)):
        return run_in_numpy(function, *arguments, **keywords)


def _reason(function: Any, why: str = "") -> str:
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", repr(function))
    name = f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name
    return f"gpud cannot record {name} here: {why}" if why else f"gpud lacks {name}"


def run_in_numpy(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Runs what is pending and then the function. New arrays that it gives become stand-ins."""
    given: list[tuple[Any, StandIn | None]] = []

    def unwrap(x: Any) -> Any:
        if type(x) is StandIn:
            given.append((x.computed(_reason(function)), x))
            return given[-1][0]
        if isinstance(x, np.ndarray):
            given.append((x, None))
        return x

    arguments, keywords = map_leaves(unwrap, (arguments, keywords))
    stand_ins = [x for _, x in given if x is not None]
    if not stand_ins:  # They are in another kind of sequence, where NumPy would find them again.
        function = getattr(function, "_implementation", function)
    result = function(*arguments, **keywords)
    recording = next((x.recording for x in stand_ins if x.recording.is_open), None)
    if recording is None or getattr(function, "__name__", "") == "tolist":
        return result

    def wrap(item: Any) -> Any:
        if isinstance(item, _PLAIN_RESULTS):
            return item
        for array, x in given:
            if item is array:
                return item if x is None else x
        is_array = isinstance(item, np.ndarray)
        sources = [x for array, x in given if not is_array or np.may_share_memory(item, array)]
        for x in sources:
            if x is not None:
                x.recording.share(x.storage)
        given.append((item, None) if sources else (item, recording.adopt(item)))
        return item if given[-1][1] is None else given[-1][1]

    return map_leaves(wrap, result)
