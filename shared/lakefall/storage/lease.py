"""A lock in a Blob container: a lease on an empty blob, which lapses if its holder dies."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from azure.core.exceptions import AzureError, HttpResponseError
from azure.storage.blob import BlobClient, BlobLeaseClient

from lakefall.core.errors import Busy
from lakefall.storage.azure_clients import azure_faults

LEASE_SECONDS = 60  # Azure gives from 15 to 60, or a lease that never lapses.
RENEW_SECONDS = 10.0


@contextmanager
def hold_lease(blob: BlobClient, wait: float) -> Iterator[Callable[[], bool]]:
    lease, finished = BlobLeaseClient(blob), Event()
    subject, deadline = f"{blob.container_name}/{blob.blob_name}", time.monotonic() + wait

    def granted(request: Callable[[], object]) -> bool:
        with azure_faults(subject):
            try:
                request()
            except HttpResponseError as error:
                if error.status_code not in (409, 412):  # The blob exists, or is another's.
                    raise
                return False
        return True

    def keep_renewed() -> None:
        while not finished.wait(RENEW_SECONDS):
            with suppress(AzureError):  # The holder finds out when it asks.
                lease.renew()

    granted(lambda: blob.upload_blob(b"", overwrite=False))
    while not granted(lambda: lease.acquire(LEASE_SECONDS)):
        if time.monotonic() >= deadline:
            raise Busy(f"another worker holds {subject}")
        time.sleep(0.25)
    renewer = Thread(target=keep_renewed, daemon=True)
    renewer.start()
    try:
        # Azure renews even a lapsed lease, but only if nobody has had the blob since.
        yield lambda: granted(lease.renew)
    finally:
        finished.set()
        renewer.join()
        with suppress(AzureError):  # It was lost, or it will lapse.
            lease.release()
