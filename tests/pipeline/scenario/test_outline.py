from wardian.pipeline.scenario.outline import Outline
from wardian.solvers import Config


def test_default_rows_are_plain_data_before_their_model_is_first_used():
    class Row(Config):
        size: float = 1.0

    assert Outline.of(dict[str, Row], {"a": Row.model_construct()}).default == {"a": {"size": 1}}
