"""Mends a journal that has lost entries, from the ledger and from the manifests."""

from msgspec.structs import replace

from lakefall.lake.journal import entry_path
from lakefall.lake.records import Entry
from lakefall.readiness.assets import Asset
from lakefall.session import Session


def close_gaps(session: Session, read: int) -> bool:
    """Says whether there were any. The ledger has read the entries up to the number `read`."""
    ledger, journal = session.ledger, session.lake.journal
    present = set(journal.numbers())
    gaps = [number for number in range(1, max([read, *present]) + 1) if number not in present]
    for number in gaps:
        journal.put_back(number, Entry(decisions=tuple(ledger.decisions.in_entry(number))))
        if number > read:
            session.report.differences.append(
                f"{entry_path(number)} in the lake was lost. If it held a decision, such as a "
                "withdrawal or a purge, that must be made again"
            )
    if gaps and gaps[0] <= read:
        chosen = ledger.choices.about(sorted(ledger.assets.entities()))
        session.write_journal(Entry(choices=tuple(each.choice for each in chosen)))
    return bool(gaps)


def unlisted_files(session: Session) -> list[Asset]:
    """The files that have a manifest, and that the ledger does not know."""
    former = session.ledger.decisions.former_names()
    names = {old: new for new in former for old in former[new]}
    folders = session.lake.manifest_paths()
    known = session.ledger.assets.known(list(folders))
    found = []
    for manifest in session.lake.manifests(path for k, path in folders.items() if k not in known):
        asset = manifest.asset
        if asset.entity in names and asset.entity not in session.project.entities:
            kept_under = asset.kept_under or asset.entity
            asset = replace(asset, entity=names[asset.entity], kept_under=kept_under)
        found.append(asset)
    return sorted(found, key=lambda asset: asset.registered_at)
