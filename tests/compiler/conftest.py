import pytest

from tests.compiler.inside import watching


@pytest.fixture
def calls():
    """How each compiled call of the test has run so far."""
    with watching() as calls:
        yield calls
