"""`e2cam pack`: one file with a table's calls, designers, labels, explainers and records."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from e2cam.errors import E2camError
from e2cam.experiments.tables.manifest import FILE_NAME, Manifest
from e2cam.experiments.tables.printing import TEXTS
from e2cam.experiments.tables.used_calls import used_folder, used_keys
from e2cam.io.console import say
from e2cam.io.files import read_bytes
from e2cam.io.results import set_aside
from e2cam.llm import origins, store
from e2cam.settings import UserPath
from e2cam.sharding.shard import copy_calls
from e2cam.workflows.command import CommandSettings, Result

CACHE = Path("calls")  # in a pack, laid out as a cache_dir


class PackSettings(CommandSettings):
    command = "pack"

    # The folder that `e2cam reproduce` wrote. The pack is table.zip, there or in `out`.
    results: UserPath
    all_calls: bool = False  # true adds the replies of every other job in its cache_dir


def run(settings: PackSettings) -> Result:
    folder, files = settings.results, dict[Path, Path]()
    manifest = Manifest.parse(read_bytes(folder / FILE_NAME), folder / FILE_NAME)

    def packed(stage: Path) -> Path:
        # A stopped table names stages that it has not begun.
        if not (stage.is_dir() or (manifest.stopped and manifest.cache_dir.is_dir())):
            raise E2camError(f"There is no {stage}. Run this where `e2cam reproduce` ran.")
        kind = "designers" if stage in manifest.designers else f"stages/{stage.parent.name}"
        own = (f for f in stage.glob("[!.]*") if f.is_file() and f.suffix != ".ckpt")
        files.update({CACHE / kind / stage.name / file.name: file for file in own})
        return CACHE / kind / stage.name

    moved = manifest.moved(CACHE, packed)
    files |= {Path(name): folder / name for name in (*TEXTS, "reproduce.yaml")}
    cache, used = manifest.cache_dir, used_folder(manifest.cache_dir, manifest.job)
    files |= {CACHE / file.relative_to(cache): file for file in used.glob("[!.]*.*")}
    files[CACHE / origins.FILE_NAME] = (cache if settings.all_calls else used) / origins.FILE_NAME
    out = settings.folder(manifest.name) if settings.out else folder
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".pack", dir=out) as scratch:
        with closing(store.CallStore(Path(scratch))) as calls:  # a copy, since a job may write
            copy_calls(cache, calls, None if settings.all_calls else used_keys(used))
        files[CACHE / store.FILE_NAME] = Path(scratch, store.FILE_NAME)
        with ZipFile(draft := Path(scratch, "table.zip"), "w", ZIP_DEFLATED) as pack:
            pack.writestr(FILE_NAME, moved.model_dump_json(indent=2))
            for name in sorted(name for name in files if files[name].exists()):
                pack.write(files[name], name)
        if (out / draft.name).exists():
            set_aside([out / draft.name], out)
        draft.replace(out / draft.name)
    if not (settings.all_calls or manifest.job):
        say(
            "An earlier release made this table, and listed no calls. For them, add all_calls=true."
        )
    which = "every reply" if settings.all_calls else "only the table's own replies"
    say(f"The pack is {out / draft.name}. It holds {which} from {cache}.")
    return Result(out)
