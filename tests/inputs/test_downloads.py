"""Downloads from a stand-in for the hub, which serves a folder on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from huggingface_hub import constants

from phicap import PhicapError
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.hub_files import HubModel
from phicap.inputs.weights import HubFile, download
from tests import tiny_hub
from tests.helpers import run_cli

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlparse(self.path).path), self.server.files
        self.server.requests.append(path)
        name = path.partition("/resolve/")[2].partition("/")[2]
        if "/tree/" in path:
            listed = [{"type": "file", "path": x, "size": len(files[x]), "oid": x} for x in files]
            self.answer(200, json.dumps(listed).encode())
        elif not name:
            siblings = [{"rfilename": each} for each in files]
            self.answer(
                200, json.dumps({"id": "me/x", "sha": COMMIT, "siblings": siblings}).encode()
            )
        elif name in self.server.refused:
            self.answer(401, b"", {"X-Error-Code": self.server.refused[name]})
        else:
            tag = f'"{hashlib.sha1(files[name]).hexdigest()}"'
            self.answer(200, files[name], {"ETag": tag, "X-Repo-Commit": COMMIT})

    do_HEAD = do_GET

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    tiny_hub.save_instructblip("served")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    served = (path for path in Path("served").rglob("*") if path.is_file())
    server.files = {path.relative_to("served").as_posix(): path.read_bytes() for path in served}
    server.requests, server.refused = [], {}
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def files_of(model):
    return {x.relative_to(model.folder).as_posix() for x in model.folder.rglob("*") if x.is_file()}


def test_all_that_a_processor_needs_is_fetched_once(hub):
    fetched = files_of(HubModel.find("me/x", "--run"))
    assert fetched == set(hub.files) and any("qformer_tokenizer/" in name for name in fetched)
    hub.requests.clear()
    assert HubModel.find("me/x", "--run").revision == COMMIT and not hub.requests


@pytest.mark.parametrize("lost", ["tokenizer.json", "generation_config.json"])
def test_a_half_finished_download_is_finished_or_else_refused(hub, monkeypatch, lost):
    (HubModel.find("me/x", "--run").folder / lost).resolve().unlink()
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(PhicapError, match="Cannot download"):
            HubModel.find("me/x", "--run")
    assert files_of(HubModel.find("me/x", "--run")) == set(hub.files)


@pytest.mark.parametrize(
    "call", [["caption", "a.jpg", "--run", "hf:me/x"], ["train", "model=lm", "model.lm=me/x"]]
)
def test_a_gated_model_says_how_to_log_in(hub, call):
    hub.refused = dict.fromkeys(hub.files, "GatedRepo")
    result = run_cli(*call)
    assert result.status == 2 and "gated" in result.err and "hf auth login" in result.err


def pinned(hub, name):
    return HubFile("me/x", COMMIT, hashlib.sha256(hub.files[name]).hexdigest()[:8], name)


def test_a_pinned_file_is_fetched_alone_and_once_and_is_checked(hub):
    source = pinned(hub, "model.safetensors")
    path = download(source, "toy")
    assert [file.name for file in path.parent.iterdir()] == [source.name]
    shutil.rmtree(path.parents[2] / "trees")  # A cache need not have the list of a commit's files.
    hub.requests.clear()
    assert download(source, "toy") == path and not hub.requests
    path.write_bytes(b"cut short")
    with pytest.raises(PhicapError, match="is damaged"):
        download(source, "toy")


@pytest.mark.parametrize("has_list", [True, False])
def test_offline_a_missing_pinned_file_is_named(hub, monkeypatch, has_list):
    path = download(pinned(hub, "config.json"), "toy")
    if not has_list:
        shutil.rmtree(path.parents[2] / "trees")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(PhicapError, match=r"weights of toy: .*\nFetch .*/model\.safetensors on"):
        download(pinned(hub, "model.safetensors"), "toy")


def test_a_gated_pinned_file_says_how_to_log_in(hub):
    hub.refused = dict.fromkeys(hub.files, "GatedRepo")
    with pytest.raises(PhicapError, match="hf auth login"):
        download(pinned(hub, "model.safetensors"), "toy")


def test_features_fetches_what_a_job_without_a_network_needs_later(monkeypatch, empty_cache):
    fetched, fetch = set(), HubFile.fetch

    def noting(file):
        fetched.add((file.repository.partition("/")[2], file.name))
        return fetch(file)

    monkeypatch.setattr(HubFile, "fetch", noting)
    # With the features in the cache already, no encoder would be built.
    monkeypatch.setattr("phicap.inputs.cache.EncoderStore.fill", lambda *_: set())
    monkeypatch.setattr(Encoder, "network", None)
    few = [f"data.scenes.{split}=1" for split in ("train", "val", "test")]
    assert run_cli("features", *few, "encoder=siglip_base", "search.check=true").status == 0
    assert fetched == {
        *(("siglip-base-patch16-224", name) for name in ("model.safetensors", "tokenizer.json")),
        *(("owlvit-base-patch32", x) for x in ("model.safetensors", "vocab.json", "merges.txt")),
    }
