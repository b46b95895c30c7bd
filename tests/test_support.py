"""When a test that lacks a file or a tool skips, and when it fails."""

import lzma
import re

import pytest

import support
from support import DATA, data_file, need, shared, write

SKIP, FAIL = pytest.skip.Exception, pytest.fail.Exception


@pytest.fixture(autouse=True)
def shared_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(support, "SHARED", tmp_path / "shared")


def outcome(function, argument):
    """Return how the call ends its test, and why. Both endings are caught, lest a wrong skip skip this test."""
    with pytest.raises((SKIP, FAIL)) as ending:
        function(argument)
    return ending.type, str(ending.value)


@pytest.mark.parametrize(
    ("ci", "has_shared", "expected"),
    [("", False, SKIP), ("true", False, SKIP), ("", True, SKIP), ("true", True, FAIL)],
)
def test_a_missing_file_fails_only_in_ci_beside_a_shared_folder(ci, has_shared, expected, monkeypatch):
    monkeypatch.setenv("CI", ci)
    if has_shared:
        write("shared/other.csv", "")
    ending, reason = outcome(shared, "vendor/dump.csv")
    assert ending is expected and "../shared/vendor/dump.csv" in reason
    assert ("a third party's file that is not in the repository" in reason) == (expected is SKIP)


@pytest.mark.parametrize("has_shared", [False, True])
@pytest.mark.parametrize(("ci", "expected"), [("", SKIP), ("true", FAIL)])
def test_a_missing_tool_fails_whenever_ci_is_set(ci, expected, has_shared, monkeypatch):
    monkeypatch.setenv("CI", ci)
    if has_shared:
        write("shared/other.csv", "")
    ending, reason = outcome(need, "no-such-tool")
    assert ending is expected and "no-such-tool" in reason


def test_a_file_that_is_there_is_given(monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert write("shared/dump.csv", "").absolute() == shared("dump.csv")


def test_a_missing_file_of_the_project_never_skips():
    with pytest.raises(FileNotFoundError):
        data_file("no/such.csv")


def test_the_data_is_small_described_and_free_of_machine_paths():
    files = [path for path in DATA.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 500_000
    described = re.findall(r"(?m)^\| `(\w+)/`", (DATA / "README.md").read_text())
    assert sorted(described) == sorted(path.name for path in DATA.iterdir() if path.is_dir())
    for path in files:
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        assert not re.search(rb"/(home|Users|root|tmp|work|build)/", content), path
