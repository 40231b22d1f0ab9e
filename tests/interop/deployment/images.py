"""What stands in for the images that pods name."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from deployment.containers import run

RELEASED_VERSION = "0.1.0"


@dataclass
class Images:
    server: Path
    valkey: Path
    root: Path | None
    """The files of an image that has the shell and the tools. Without it, the machine's serve."""

    def programs(self, image: str) -> dict[str, Path]:
        """Those that a container of this image finds before the root's."""
        clis = dict.fromkeys(["valkey-cli", "redis-cli"], self.valkey.with_name("valkey-cli"))
        if "valkey" in image:
            return clis | {"valkey-server": self.valkey}
        server = self.server
        if image.endswith(f":{RELEASED_VERSION}"):
            server = Path(os.environ.get("RELEASED_SERVER", server))
        return {"slotwise": server} | ({} if self.root else clis)


@contextmanager
def mounted(image: str) -> Iterator[Path]:
    """The files of an image in buildah's storage."""
    name = f"slotwise-test-{uuid.uuid4().hex[:12]}"
    run("buildah", "from", "--pull-never", "--name", name, image)
    try:
        yield Path(run("buildah", "mount", name))
    finally:
        run("buildah", "rm", name)
