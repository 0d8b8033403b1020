"""A table under trial, as each engine names it, and its files as pyiceberg sees them."""

from dataclasses import dataclass, field
from pathlib import Path

from fault import Fault
from pyarrow.fs import FileSelector  # type: ignore[import-untyped]
from pyiceberg import table as iceberg
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table.snapshots import Snapshot


@dataclass
class Table:
    """In the namespace `lake` of the REST catalog at `url`, or with no catalog in `folder/lake`."""

    folder: Path
    name: str
    url: str | None = None
    s3: dict[str, str] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.folder / "lake" / self.name

    @property
    def in_spark(self) -> str:
        return f"{'rest' if self.url else 'path'}.lake.{self.name}"

    def options(self) -> dict[str, object]:
        """Of a sink or a source."""
        if not self.url:
            return {"type": "iceberg", "path": str(self.path)}
        options = {"type": "iceberg", "catalog": {"type": "rest", "url": self.url}, "table": f"lake.{self.name}"}
        return {**options, **({"s3": self.s3} if self.s3 else {})}

    def location(self) -> str:
        """What a reader with no catalog is given."""
        return self.load().metadata_location if self.url else str(self.path)

    def load(self) -> iceberg.Table:
        if self.url:
            properties = {f"s3.{name.replace('_', '-')}": value for name, value in self.s3.items()}
            catalog: Catalog = RestCatalog("rest", uri=self.url, **properties)
            return catalog.load_table(("lake", self.name))
        version = (self.path / "metadata/version-hint.text").read_text().strip()
        return iceberg.StaticTable.from_metadata(str(self.path / f"metadata/v{version}.metadata.json"))

    def snapshots(self) -> list[Snapshot]:
        """The oldest first, and none if there is no table yet."""
        try:
            return sorted(self.load().snapshots(), key=lambda it: it.sequence_number or 0)
        except (FileNotFoundError, NoSuchNamespaceError, NoSuchTableError):
            return []

    def current(self) -> int:
        snapshot = self.load().current_snapshot()
        assert snapshot
        return snapshot.snapshot_id

    def file_counts(self, snapshot: int | None = None) -> tuple[int, int]:
        """The data files and the delete files that a whole scan reads."""
        tasks = list(self.load().scan(snapshot_id=snapshot).plan_files())
        return len(tasks), len({file.file_path for task in tasks for file in task.delete_files})

    def check_files(self) -> tuple[int, list[str]]:
        """Fails if a file of any snapshot is missing. Gives the count of files in use, and the paths of the others."""
        table = self.load()
        used = {table.metadata_location, *(it.metadata_file for it in table.metadata.metadata_log)}
        sizes: dict[str, int] = {}
        for snapshot in table.snapshots():
            used.add(snapshot.manifest_list)
            try:
                for manifest in snapshot.manifests(table.io):
                    if manifest.manifest_path not in sizes:
                        sizes[manifest.manifest_path] = manifest.manifest_length
                        files = [entry.data_file for entry in manifest.fetch_manifest_entry(table.io)]
                        sizes |= {file.file_path: file.file_size_in_bytes for file in files}
            except FileNotFoundError as error:
                raise Fault(f"snapshot {snapshot.snapshot_id} of {self.name} lacks a file: {error}") from None
        assert isinstance(table.io, PyArrowFileIO)
        scheme, authority, root = table.io.parse_location(table.location())
        listed = table.io.fs_by_scheme(scheme, authority).get_file_info(FileSelector(root, recursive=True))
        present = {it.path: it.size for it in listed if it.is_file and not it.base_name.endswith(".crc")}
        paths = {table.io.parse_location(it)[2]: sizes.get(it) for it in used | {*sizes}}
        for path, size in paths.items():
            # Metadata files of the past may be deleted while the log names them.
            if path not in present and not path.endswith(".metadata.json"):
                raise Fault(f"{self.name} lacks {path}")
            if size is not None and present[path] != size:
                raise Fault(f"{path} has {present[path]} bytes, and the table says {size}")
        return len(paths), sorted(it for it in present.keys() - paths.keys() if not it.endswith("version-hint.text"))


def operation(snapshot: Snapshot) -> str:
    assert snapshot.summary
    return str(snapshot.summary.operation.value)
