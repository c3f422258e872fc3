"""Starts Copier.java. The image's JDK compiles it, so it suits whichever BookKeeper the image has."""

import os

from .common import HERE, SCRATCH, await_metadata, begin, launch, write_conf


def main() -> None:
    begin()
    await_metadata(lambda *_: None)
    write_conf("bookkeeper.conf", {})
    # It outlives the container, but not the pod.
    tried = SCRATCH.with_name("copier-has-run")
    pace = "careful" if tried.exists() else "quick"
    tried.touch()
    arguments = (str(SCRATCH / "bookkeeper.conf"), os.environ["BOOKIE_TO_EMPTY"], pace)
    launch(str(HERE / "Copier.java"), *arguments, launcher="/pulsar/bin/bookkeeper")


if __name__ == "__main__":
    main()
