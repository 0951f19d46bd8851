"""A partitioned export is one build's or another's, whatever stops its swap."""

from pathlib import Path

import pytest
from s3fs import S3FileSystem

from kenpin.pipeline import local_folder
from tests.fixtures.projects import DbtFolder, checks_yaml
from tests.pipeline.test_exports import DOUBLED, GOOD, NEWER, UNIQUE, external

OLD = {"a=1/data": b"old", "a=2/data": b"old"}
NEW = {"a=1/data": b"new", "a=3/data": b"new"}


@pytest.fixture
def disk(tmp_path):
    folders = {"out": OLD, "staged": NEW}
    files = {f"{top}/{name}": data for top in folders for name, data in folders[top].items()}
    return DbtFolder(tmp_path).write(files)


@pytest.mark.parametrize("can_exchange", [True, False])
@pytest.mark.parametrize("clears", [True, False])
def test_a_folder_on_disk(disk, monkeypatch, clears, can_exchange):
    exchange, seen = local_folder._exchange, []

    def watched(one, other):
        seen.append(disk.files("out"))
        is_done = can_exchange and exchange(one, other)
        seen.append(disk.files("out"))
        return is_done

    monkeypatch.setattr(local_folder, "_exchange", watched)
    (disk.root / "link").symlink_to("out")
    (disk.root / "out").chmod(0o750)
    local_folder.swap_folder(disk.root / "staged", disk.root / "link", clears)

    expected = NEW if clears else OLD | NEW
    assert seen == [OLD, expected if can_exchange else OLD]
    assert disk.files("out") == expected
    assert (disk.root / "out").stat().st_mode & 0o777 == 0o750
    assert sorted(path.name for path in disk.root.iterdir()) == ["link", "out", "staged"]


def test_a_cut_swap_on_s3_leaves_the_view_whole_and_the_next_build_ends_it(
    shop, kenpin, bucket, monkeypatch
):
    options = "{'partition_by': 'region', 'overwrite': true, 'compression': 'gzip'}"
    config = f"location='{bucket.url('parts')}', format='csv', options={options}"
    shop.write({"models/parts.sql": external(config), "models/t.yml": checks_yaml(parts=UNIQUE)})
    assert kenpin("build", shop.flag, GOOD).code == 0

    def ids():
        from kenpin.project import Project, ProjectOptions

        with Project(ProjectOptions(project_dir=shop.root)).warehouse() as warehouse:
            return warehouse.query("select id from parts order by id")["id"].to_pylist()

    def regions():
        return [Path(key).parent.name for key in bucket.fs.glob(bucket.url("parts/*/*.csv*"))]

    copy = S3FileSystem._cp_file

    async def refusing(self, source, target, **options):
        if "north" in target:
            raise OSError("cut")
        await copy(self, source, target, **options)

    with monkeypatch.context() as patch:
        patch.setattr(S3FileSystem, "_cp_file", refusing)
        S3FileSystem.clear_instance_cache()
        cut = kenpin("build", shop.flag, NEWER)
    S3FileSystem.clear_instance_cache()
    assert cut.code == 2
    assert "files of two builds: cut" in cut.stdout
    assert ids() == [1, 3]

    assert kenpin("build", shop.flag, DOUBLED).code == 1
    assert (ids(), regions()) == ([1, 3], ["region=east", "region=north"])
    assert kenpin("build", shop.flag, GOOD).code == 0
    assert ids() == [1, 2]
    assert len(bucket.fs.find(bucket.name)) == 2
