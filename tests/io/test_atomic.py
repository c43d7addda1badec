import os

import pytest

from tapwise.io.atomic import replacing


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "plain").write_text("")
    with replacing(tmp_path / "model.json") as temporary:
        assert (temporary.parent, temporary.suffix) == (tmp_path, ".json")
        temporary.write_text("new")
    assert (tmp_path / "model.json").read_text() == "new"
    assert (tmp_path / "model.json").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    target, link = tmp_path / "model.json", tmp_path / "link.json"
    target.touch(0o600)
    link.symlink_to(target)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_fault_leaves_the_old_file_and_nothing_else(tmp_path, fault):
    target = tmp_path / "model.json"
    target.write_text("old")
    with pytest.raises(fault), replacing(target) as temporary:
        temporary.write_text("half")
        raise fault
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(target, "old")]


@pytest.mark.parametrize(("name", "cause"), [("absent/model.json", "absent does not exist"), (".", "folder")])
def test_an_impossible_place_is_named(tmp_path, name, cause):
    with pytest.raises(ValueError, match=cause), replacing(tmp_path / name):
        pass


def test_the_new_file_is_on_disk_before_it_replaces_the_old(tmp_path, monkeypatch):
    target, seen = tmp_path / "model.json", []
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.read(file, 9), target.read_text())))
    with replacing(target) as temporary:
        temporary.write_text("new")
    assert seen == [(b"new", "old")]
