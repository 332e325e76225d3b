import pytest

from tests.compiler.selects import open_tables


@pytest.fixture(scope="module", params=["duckdb", "tsql"])
def rows_of(request):
    with open_tables(request.param) as run:
        yield run
