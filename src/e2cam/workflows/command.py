"""What the settings of every command have: a folder, and a record of themselves in it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import PlainSerializer, PlainValidator

from e2cam.graph.budget import AnyBudget, Budget, parse_budget
from e2cam.io.results import replacing
from e2cam.llm.redaction import hide_keys, without_secrets
from e2cam.settings import Section, UserPath
from e2cam.workflows.output.naming import output_folder
from e2cam.workflows.output.run_record import record_config

USUAL_BUDGET = Budget.parse("E25+N20")
AnyBudgetText = Annotated[
    AnyBudget, PlainValidator(lambda value: parse_budget(str(value))), PlainSerializer(str)
]


class CommandSettings(Section):
    command: ClassVar[str]

    out: UserPath | None = None  # null: a folder under runs/ that is named after the settings

    @property
    def config(self) -> dict[str, Any]:
        """As plain data, less any key that was put in a URL or a launch command."""
        config = self.model_dump(mode="json")
        for llm in (config.get("llm") or {}, *config.get("backends", {}).values()):
            hide_keys(llm)
        plug_ins = config.keys() & {"labeler", "topology", "pruner"}
        return config | {key: without_secrets(config[key]) for key in plug_ins}

    @property
    def identity(self) -> dict[str, Any]:
        """All that can change its results."""
        others = ("out", "dry_run", "wandb", "shard", "shards")
        return {key: value for key, value in self.config.items() if key not in others}

    def folder(self, title: str, *identity: object) -> Path:
        return output_folder(self.out, self.command, title, *(identity or [self.identity]))

    def record(self, folder: Path, notes: Sequence[str] = ()) -> None:
        record_config(folder, self.command, self.config, notes=notes)

    @contextmanager
    def replacing(
        self, folder: Path, companions: Collection[str] = (), notes: Sequence[str] = ()
    ) -> Iterator[Path]:
        """A draft of the results, which takes the place of those in `folder` with its record."""
        with replacing(folder, [f"{self.command}.yaml", *companions]) as draft:
            yield draft
            self.record(draft, notes)
