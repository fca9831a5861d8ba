"""Rows from tables: CSV, TSV, workbooks and Markdown. Each format gives lines of text cells to `grid`."""
