"""Keep the declarations of a Run's columns, each of them once."""

from collections.abc import Iterable, Iterator, Mapping

from optstat.model.columns import Column, Metric
from optstat.model.errors import OptstatError


class Registry(Mapping[str, Column]):
    """A Registry maps the name of each metric and info field to its declaration, oldest first."""

    def __init__(self, columns: Iterable[Column] = ()) -> None:
        self._columns: dict[str, Column] = {}
        self._metrics: dict[str, Metric] = {}
        for column in columns:
            self.declare(column)

    def declare(self, column: Column) -> None:
        """Add the declaration of a column. Raise if its name is already declared in another way."""
        earlier = self._columns.setdefault(column.name, column)
        if isinstance(earlier, Metric):
            self._metrics[column.name] = earlier
        if earlier != column:
            old, new = _attributes(earlier), _attributes(column)
            attribute = next(name for name in new if old.get(name) != new[name])
            raise OptstatError(
                f"'{column.name}' is declared twice, with {attribute} "
                f"{old.get(attribute)!r} and then {new[attribute]!r}"
            )

    @property
    def metrics(self) -> Mapping[str, Metric]:
        """Return the declarations of the metrics, by name. Declarations of text columns are left out."""
        return self._metrics

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"Registry({list(self._columns)})"


def _attributes(column: Column) -> dict[str, object]:
    """Return the attributes of a column's declaration as a dictionary.

    The first entry says whether the column is a metric or a text ("info") column.
    """
    return {"kind": "metric" if isinstance(column, Metric) else "info", **vars(column)}
