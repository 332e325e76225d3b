"""Register: one ledger row for each version of a file that belongs to an entity."""

from collections.abc import Collection, Container, Iterable

from lakefall.clock import now
from lakefall.ledger.assets import Version
from lakefall.readiness.assets import Asset, lake_key
from lakefall.session import Session
from lakefall.settings.project import Project
from lakefall.storage.port import Blob, Storage

# With more files than this, one read of the ledger is cheaper than to ask about each.
_MANY = 1000


def assets_for(project: Project, blob: Blob, known: Container[Version] = ()) -> list[Asset]:
    """The assets that a blob is, one for each entity whose path it matches, unless `known`."""
    assets = []
    for entity in project.entities.values():
        if (entity.name, blob.path, blob.version) in known:
            continue
        match = entity.match(blob.path)
        if match is None or not (blob.size or entity.is_marker(blob.path)):
            continue
        assets.append(
            Asset(
                lake_key=lake_key(entity.name, blob.path, blob.version),
                entity=entity.name,
                path=blob.path,
                version=blob.version,
                size=blob.size,
                modified_at=blob.modified,
                file_time=match.time or blob.modified,
                day=match.time.date() if match.time else entity.day_of(blob.modified),
                dated=match.time is not None,
                registered_at=now(),
            )
        )
    return assets


def register(session: Session, blobs: Iterable[Blob]) -> list[Asset]:
    """Records the blobs without reading them, and returns their assets that are still unread."""
    assets = [asset for blob in blobs for asset in assets_for(session.project, blob)]
    session.ledger.assets.add(assets)
    return session.ledger.assets.unread([asset.lake_key for asset in assets])


def register_listing(session: Session, blobs: Collection[Blob]) -> None:
    """As `register`, for blobs of which most may be known already."""
    known = session.ledger.assets.versions() if len(blobs) > _MANY else set()
    project = session.project
    session.ledger.assets.add([new for blob in blobs for new in assets_for(project, blob, known)])


def list_landing(project: Project, landing: Storage) -> list[Blob]:
    """The files under the folders that entities' paths start with."""
    return [blob for folder in project.folders for blob in landing.list(folder)]
