"""Calling a command in this process, and reading a table that it wrote."""

import polars as pl

from mzpilot.cli.main import main


def call(*arguments):
    return main(list(map(str, arguments)))


def read_tsv(path, **options):
    return pl.read_csv(path, separator="\t", infer_schema_length=None, glob=False, **options)
