"""`e2cam rebuild`: a packed table, again from its records and labels. It needs no model."""

import json
import zlib
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from e2cam.errors import E2camError
from e2cam.experiments.pack import CACHE
from e2cam.experiments.tables.manifest import FILE_NAME, Manifest
from e2cam.experiments.tables.printing import TEXTS, print_table
from e2cam.explainer.card import CARD_FILE
from e2cam.io.console import say
from e2cam.io.files import write_atomically
from e2cam.io.locks import exclusive
from e2cam.plugins import refuse_foreign_code
from e2cam.settings import UserPath
from e2cam.workflows.command import CommandSettings, Result


class RebuildSettings(CommandSettings):
    command = "rebuild"

    pack: UserPath  # from `e2cam pack`
    trust_code: bool = False  # true unpacks explainers whose model or encoder is not e2cam's


def run(settings: RebuildSettings) -> Result:
    source, folder = settings.pack, settings.folder(settings.pack.stem)

    def unpacked(path: Path) -> Path:
        if ".." in path.parts or not path.is_relative_to(CACHE):
            raise E2camError(f"{source} names {path}, which is outside it. Pack the table again.")
        return folder / path

    try:
        with ZipFile(source) as pack, exclusive(folder):
            manifest = Manifest.parse(pack.read(FILE_NAME), source / FILE_NAME)
            manifest, names = manifest.moved(folder / CACHE, unpacked), pack.namelist()
            files = {n: unpacked(Path(n)) for n in names if n.startswith(f"{CACHE}/")}
            for name in (n for n in files if n.endswith(CARD_FILE) and not settings.trust_code):
                refuse_foreign_code(json.loads(pack.read(name)), source / name)
            files["reproduce.yaml"] = folder / "reproduce.yaml"
            for name in (name for name in files if not files[name].exists()):  # nothing is lost
                with pack.open(name) as file:
                    write_atomically(files[name], iter(partial(file.read, 1 << 20), b""))
            packed = {name: pack.read(name) for name in TEXTS}
    except (BadZipFile, KeyError, zlib.error, json.JSONDecodeError) as error:
        raise E2camError(f"{source} is not a whole pack: {error}. Copy it again.") from error
    if not (table := print_table(manifest, folder, settings)):
        raise E2camError(f"{source} holds no results. Pack the table again.")
    table.show(folder)
    if others := [name for name in TEXTS if (folder / name).read_bytes() != packed[name]]:
        say(f"{', '.join(others)} differ from the packed ones, as they may under another release.")
    else:
        say("It equals the packed table, byte for byte.")
    say(f"To go on from its calls and stages, give `e2cam reproduce` cache_dir={folder / CACHE}")
    return Result(folder, value=table.rows)
