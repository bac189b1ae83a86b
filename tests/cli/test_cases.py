"""Nodes as people really have them, one in each file of cases/, each with the right result."""
import os
import tempfile
import unittest
from pathlib import Path

from case_files import run_case

CASES = sorted((Path(__file__).parent / "cases").glob("*.toml"))


class Cases(unittest.TestCase):
    def test_each_holds(self):
        self.assertTrue(CASES)
        for case in CASES:
            with self.subTest(case.stem), tempfile.TemporaryDirectory() as scratch:
                run_case(os.environ["COREWARD"], case, Path(scratch).resolve() / "root")
