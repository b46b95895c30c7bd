import pytest

from optstat.code.module import Module
from optstat.code.tables import code_tables
from optstat.model.catalog import TABLES
from optstat.model.columns import Metric

MEASURED = [
    column
    for column in TABLES["function"].columns
    if isinstance(column, Metric) and column.name != "cold_bytes"
]


def split_function(**columns):
    names = {"leader": [0, 0], "name": ["f", "f"], "symbol": ["f.cold", "f"], "piece": [".cold", ""]}
    return Module("a.o", pieces=names | columns)


@pytest.mark.parametrize("metric", MEASURED, ids=lambda metric: metric.name)
def test_pieces_fold_as_the_catalog_declares(metric):
    rows = code_tables([split_function(**{metric.name: [5, 3]})]).functions.rows
    assert rows[metric.name].to_list() == [{"sum": 8, "max": 5, None: 3}[metric.aggregate]]
    assert rows[metric.name].dtype.is_float() == (metric.type == "float")


@pytest.mark.parametrize("name", ["loop_count", "cold_bytes"])
def test_a_function_column_that_would_be_lost_is_an_error(name):
    with pytest.raises(ValueError, match=f"{name}: declare"):
        code_tables([split_function(**{name: [5, 3]})])


def test_an_undeclared_total_is_an_error():
    with pytest.raises(ValueError, match="debug_bytes: declare"):
        code_tables([Module("a.o", totals={"debug_bytes": 1})])
