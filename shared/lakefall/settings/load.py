"""Reads a project folder."""

from pathlib import Path

from lakefall.core.errors import SettingsError
from lakefall.settings.document import FILE_NAME, Place, read_document
from lakefall.settings.entities import resolve_entity
from lakefall.settings.fingerprints import chosen, fingerprint
from lakefall.settings.pipelines import resolve_pipelines
from lakefall.settings.project import Project


def load_project(folder: Path) -> Project:
    """Read and check `lakefall.yml` and the SQL files it names. Models are bound elsewhere."""
    if not (folder / FILE_NAME).is_file():
        raise SettingsError(f"no {FILE_NAME} in {folder}; start one with `lakefall init`")
    text = _read_text(folder, FILE_NAME)
    settings, document = read_document(text)
    scripts: dict[str, str] = {}

    def read(name: str, place: Place) -> str | None:
        if not (folder / name).is_file():
            document.report(place, f"the file {name} is missing")
            return None
        scripts[name] = _read_text(folder, name)
        return scripts[name]

    entities = {
        name: resolve_entity(name, entity, settings, document)
        for name, entity in settings.entities.items()
    }
    pipelines = resolve_pipelines(settings, read, document)
    document.raise_problems()
    digest = fingerprint(chosen(settings), scripts)
    return Project(folder, settings, entities, pipelines, scripts, document, digest)


def _read_text(folder: Path, name: str) -> str:
    try:
        return (folder / name).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SettingsError(f"{name}: is not UTF-8 text; save it as UTF-8") from error
