import hashlib
import multiprocessing
import socket
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from geoaft.data.sets import fetching
from geoaft.data.sets.catalogue import Pinned
from geoaft.data.sets.fetching import fetch
from geoaft.errors import InputError

CONTENT = b"text,label\n" * 50_000


@pytest.fixture
def served(tmp_path):
    (tmp_path / "served").mkdir()
    (tmp_path / "served/a.csv").write_bytes(CONTENT)
    return tmp_path / "served/a.csv"


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOAFT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "data/toy").mkdir(parents=True)
    return tmp_path / "data/toy/a.csv"


@pytest.fixture
def pinned(served, kept):
    handler = partial(SimpleHTTPRequestHandler, directory=served.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.csv"
        yield Pinned("toy/a.csv", url, hashlib.sha256(CONTENT).hexdigest())
        server.shutdown()


def beside(path):
    return sorted(file.read_bytes() for file in path.parent.iterdir())


def test_a_file_is_downloaded_once(pinned, served, kept):
    assert fetch(pinned) == kept.read_bytes() == CONTENT
    served.unlink()
    assert fetch(pinned) == CONTENT


def test_a_file_in_a_read_only_folder_is_used_and_nothing_is_written(pinned, served, kept):
    served.rename(kept)
    kept.parent.chmod(0o555)
    before = kept.parent.stat().st_mtime_ns
    assert fetch(pinned) == CONTENT
    assert kept.parent.stat().st_mtime_ns == before
    kept.parent.chmod(0o755)


def test_an_edited_file_is_set_aside_when_the_pinned_one_arrives(pinned, kept):
    kept.write_bytes(b"my edit")
    assert fetch(pinned) == kept.read_bytes() == CONTENT
    assert beside(kept) == [b"my edit", CONTENT]


@pytest.mark.parametrize(("sent", "cause"), [(None, "404"), (b"<html>", "the wrong SHA-256")])
def test_a_failed_download_names_the_url_and_the_way_out(pinned, served, kept, sent, cause):
    served.write_bytes(sent) if sent else served.unlink()
    kept.write_bytes(b"my edit")
    with pytest.raises(InputError, match=f"{pinned.url}.*{cause}.*GEOAFT_DATA"):
        fetch(pinned)
    assert beside(kept) == [b"my edit"]


def test_a_silent_server_does_not_hang_a_job(pinned, kept, monkeypatch):
    monkeypatch.setattr(fetching, "PATIENCE", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/a.csv"
        with pytest.raises(InputError, match=r"timed out.*GEOAFT_DATA"):
            fetch(replace(pinned, url=url))
    assert beside(kept) == []


def test_jobs_that_download_at_once_all_get_the_whole_file(pinned, kept):
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as jobs:
        assert list(jobs.map(fetch, [pinned] * 3)) == [CONTENT] * 3
    assert beside(kept) == [CONTENT]


def test_the_default_folder_is_in_the_users_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("GEOAFT_DATA", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert fetching.folder() in (tmp_path / ".cache/geoaft", tmp_path / "Library/Caches/geoaft")
