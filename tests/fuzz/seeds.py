"""Writes one calibration kernel in eight to a folder, for the fuzzer to start from: python seeds.py FOLDER"""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "calibration"))

for family, cases in importlib.import_module("families").FAMILIES.items():
    for number, make in enumerate(list(cases.values())[::8]):
        Path(sys.argv[1], f"{family}-{number}.ptx").write_text(make().ptx)
