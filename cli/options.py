"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

TableFile = Annotated[Path, Argument(exists=True, dir_okay=False, metavar="FILE", help="CSV, TSV, Parquet or xlsx.")]
SpecFile = Annotated[Path, Argument(exists=True, dir_okay=False, metavar="SPEC", help="YAML or JSON.")]
ModelName = Annotated[str, Argument(metavar="MODEL", help="A folder that `fit` wrote or, with --server, a ref.")]
Server = Annotated[
    str | None,
    Option(envvar="TASTEMIX_URL", metavar="URL", help="Use this service, with the key in TASTEMIX_KEY."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Replace = Annotated[bool, Option("--replace", help="Overwrite what is there.")]
Data = Annotated[
    Path | None, Option(exists=True, dir_okay=False, help="The table to ask about.", show_default="the training data")
]
Filter = Annotated[str | None, Option(help="A condition on rows.")]
Attribute = Annotated[str | None, Option(help="The attribute that holds time.", show_default="time")]
Cost = Annotated[str | None, Option(help="The attribute that holds cost.", show_default="cost")]
Scale = Annotated[float, Option(help="60 turns money per minute into money per hour.")]
Level = Annotated[float | None, Option(help="Of the intervals.", show_default="0.9")]
Port = Annotated[int, Option(min=1, max=65535, help="The port to listen on.")]
Host = Annotated[str | None, Option(help="Any other address needs an API key.", show_default="127.0.0.1")]
Processes = Annotated[int | None, Option(min=1, help="Gateway processes: up to one per core.", show_default="1")]
DataDir = Annotated[
    Path | None,
    Option(file_okay=False, help="Where datasets, jobs and models are kept.", show_default="./tastemix-data"),
]
