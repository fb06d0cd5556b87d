import re
from pathlib import Path

import numpy as np

from jaxem.maps import docked_correlation


def test_library_examples_run_and_solve_their_phantom():
    page = (Path(__file__).parents[1] / "docs" / "library.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert (
        docked_correlation(names["result"].reconstruction.volume, names["truth"], 0.85)[2:9].min()
        > 0.9
    )
    assert names["best_two"].counts.sum() == np.sum(names["sorted_2d"].classes.labels < 2)
    assert np.isfinite(names["volume"]).all()
    assert abs(names["slope"]) > 0
