import os
import stat

import pytest

from mercer.storage import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("old_mode", [0o600, 0o640, 0o400, 0o664])
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private(tmp_path, old_mode):
    (path := tmp_path / "rows.csv").write_text("old")
    path.chmod(old_mode)
    with replacing(path) as draft:
        draft.write_text("new")
        assert mode(draft) == 0o600
    assert (path.read_text(), mode(path)) == ("new", old_mode)


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    with replacing(tmp_path / "new") as draft:
        draft.write_text("new")
    assert mode(tmp_path / "new") == mode(tmp_path / "usual")


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root gives files away")
@pytest.mark.parametrize("may_keep_it", [True, False])
def test_the_groups_rights_go_to_no_other_group(tmp_path, monkeypatch, may_keep_it):
    (path := tmp_path / "rows.csv").touch(0o640)
    os.chown(path, 4321, 4321)
    if not may_keep_it:
        monkeypatch.delattr(os, "chown")
    with replacing(path) as draft:
        draft.write_text("new")
    assert (path.stat().st_gid == 4321, mode(path)) == (
        may_keep_it,
        0o640 if may_keep_it else 0o600,
    )
