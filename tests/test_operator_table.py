"""The documented table of operators is that of the code."""

from tests.operator_table import PAGE, current_page


def test_the_table_of_operators_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "Run: make lists"
