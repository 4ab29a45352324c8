"""Names for annotations."""

from typing import Any, Literal, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Array: TypeAlias = NDArray[Any]
Input: TypeAlias = ArrayLike | SupportsDLPack
Out: TypeAlias = Input | tuple[Input | None, ...] | None
Place: TypeAlias = Literal["auto", "local", "daemon", "gpu"] | None
