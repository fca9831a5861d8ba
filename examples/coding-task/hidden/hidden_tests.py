"""Copied into the workspace only after the attempt has ended."""

import unittest

from text_tools import chunks, median, slug


class Tests(unittest.TestCase):
    def test_slug(self):
        self.assertEqual(slug("Hello, World"), "hello-world")
        self.assertEqual(slug("  Tea & cake!  "), "tea-cake")

    def test_median(self):
        self.assertEqual(median([3, 1, 2]), 2)
        self.assertEqual(median([4, 1, 3, 2]), 2.5)

    def test_chunks(self):
        self.assertEqual(chunks([1, 2, 3, 4], 2), [[1, 2], [3, 4]])
        self.assertEqual(chunks([1, 2, 3], 2), [[1, 2], [3]])
