from data.helpers import DAYS, schema_of
from fastforest import Table
from fastforest.data.dataset import read_training


def test_a_continued_fit_keeps_text_and_readings(tmp_path):
    (path := tmp_path / "a.csv").write_text(f"c,n\n{DAYS[0]},2.000\n")
    earlier = schema_of(Table(path, text=["c"], thousands="."))
    later = read_training(path, None, earlier=earlier)
    assert later.schema.to_dict() == earlier.to_dict()
    assert next(later.blocks()).tolist() == [[0, 2000]]
