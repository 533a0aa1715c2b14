"""Files from the web, checked against their checksum and kept in the user's cache."""

from pathlib import Path

import pooch

from causalgrid.errors import CausalgridError
from causalgrid.parallel.progress import log


def download(url: str, sha256: str, name: str) -> Path:
    folder = pooch.os_cache("causalgrid") / sha256
    if not (folder / name).exists():
        log.info("downloading %s", url)
        pooch.get_logger().setLevel("WARNING")
        try:
            pooch.retrieve(url, f"sha256:{sha256}", name, folder)
        except ValueError:
            raise CausalgridError(
                f"The file at {url} does not have the sha256 {sha256}, so it was not kept. "
                "Check the address, and whether its publisher has changed the file."
            ) from None
        except OSError as error:
            raise CausalgridError(
                f"Could not download {url} ({type(error).__name__}). "
                "Check the address and your connection."
            ) from None
    return folder / name
