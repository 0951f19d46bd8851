"""An export written to a private place, and the step that puts it where readers look."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kenpin.language import tr
from kenpin.pipeline.local_folder import duplicate, names_under, swap_folder
from kenpin.pipeline.remote_folder import UPLOAD_FOLDER, RemoteFolder
from kenpin.storage import (
    StorageOptions,
    explain_storage_errors,
    filesystem_for,
    protocol_of,
    publish_file,
    scratch_folder,
)


@dataclass
class StagedExport:
    # A file, or a folder of them.
    staged: Path
    # A URL or an absolute path.
    location: str
    storage: StorageOptions
    # For a folder: whether files that this build did not write are removed.
    clears_folder: bool = False

    def files_in_place(self) -> list[str]:
        """Return the names of the files under the location."""
        return [name for name in self._listed(None) if not _is_own(name)]

    def files_kept(self, pattern: str) -> list[str]:
        """Return the earlier files that match a glob inside the folder and will stay there."""
        if self.clears_folder or not self.staged.is_dir():
            return []
        kept = sorted(set(self._listed(pattern)) - set(names_under(self.staged)))
        return [f"{self.location}/{name}" for name in kept]

    def finish_earlier_swap(self) -> None:
        if protocol_of(self.location) and self.staged.is_dir():
            with explain_storage_errors(tr("finish an earlier build's swap"), self.location):
                RemoteFolder(self.location, self.storage).finish()

    @contextmanager
    def published(self, read_meanwhile: Callable[[list[str]], None]) -> Iterator[None]:
        """Put the export in place, then run the block.

        An object store cannot swap a folder in one step. There `read_meanwhile` first gets whole
        copies of the new files, which stay until the block has ended.
        """
        remote = None
        with explain_storage_errors(tr("publish the export"), self.location):
            if not self.staged.is_dir():
                self.publish_file()
            elif protocol_of(self.location):
                remote, names = RemoteFolder(self.location, self.storage), names_under(self.staged)
                stale = set(self.files_in_place()) - set(names) if self.clears_folder else set()
                read_meanwhile(remote.upload(self.staged, names))
                remote.swap(names, sorted(stale))
            else:
                swap_folder(self.staged, Path(self.location), self.clears_folder)
        yield
        if remote:
            remote.remove_uploads()

    def publish_file(self) -> None:
        with explain_storage_errors(tr("publish the export"), self.location):
            if protocol_of(self.location):
                publish_file(self.staged, self.location, self.storage)
            else:
                with scratch_folder(beside=self.location) as near:
                    publish_file(duplicate(self.staged, near / "export"), self.location)

    def _listed(self, pattern: str | None) -> Iterator[str]:
        with explain_storage_errors(tr("list the folder"), self.location):
            filesystem = filesystem_for(self.location, self.storage)
            root = filesystem._strip_protocol(self.location)
            paths = filesystem.find(self.location)
        for name in (path[len(root) + 1 :] for path in paths):
            parts = Path(name).parts
            if name.endswith("/") or not parts:
                continue
            if pattern is None or (
                len(parts) == len(Path(pattern).parts) and Path(name).match(pattern)
            ):
                yield name


def _is_own(name: str) -> bool:
    return name.startswith((UPLOAD_FOLDER, ".kenpin-"))
