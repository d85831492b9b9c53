import gzip
import itertools
import socket
import ssl
import subprocess
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expseek.tools import download
from expseek.tools.download import is_public
from tests.support.loopback import CUT, Loopback, Response


def redirect(location):
    return Response(status=302, headers={"Location": location})


@pytest.mark.parametrize(
    "address",
    [
        "0.0.0.0",
        "10.1.2.3",
        "100.64.0.1",
        "127.0.0.1",
        "169.254.1.1",
        "172.16.0.1",
        "192.0.0.100",
        "192.168.1.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::10.0.0.1",
        "fc00::1",
        "fe80::1%1",
        "fec0::1",
        "ff02::1",
    ],
)
def test_addresses_that_are_not_public(address):
    assert not is_public(address)


def test_addresses_that_are_public():
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1"]))


@given(st.ip_addresses(v=4))
def test_an_address_inside_ipv6_is_judged_as_itself(ip):
    six_to_four = f"2002:{ip.packed[:2].hex()}:{ip.packed[2:].hex()}::1"
    for wrapped in (f"::ffff:{ip}", f"64:ff9b::{ip}", six_to_four):
        assert is_public(wrapped) == is_public(str(ip))


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"]
)
def test_a_private_host_is_refused_however_it_is_spelt(tools, site, host):
    found = tools().visit(f"http://{host}:{site.server_port}/")
    assert (found.status, site.requests) == ("error", [])
    assert "--allow-host" in found.content


def test_redirects_are_followed_and_checked(tools, site, serve, tmp_path):
    private = serve(lambda request: "Secret.")
    (tmp_path / "secret.txt").write_text("Secret.")
    site.pages = {
        "/moved": redirect("/é".encode().decode("latin-1")),
        "/%C3%A9": "Here.",
        "/private": redirect(private.url),
        "/file": redirect((tmp_path / "secret.txt").as_uri()),
        "/loop": redirect("/loop"),
    }
    agent = tools(allow_host=site.host)
    assert agent.visit(f"{site.url}/moved").texts == ["Here."]
    for path in ("private", "file", "loop"):
        assert agent.visit(f"{site.url}/{path}").content.startswith("Error: refused")
    assert private.requests == []
    assert tools(allow_host="127.0.0.1").visit(f"{site.url}/private").texts == ["Secret."]


def test_the_address_that_was_checked_is_the_one_connected_to(tools, site, monkeypatch):
    looked_up, look_up = [], socket.getaddrinfo

    def resolve(host, *args, **options):
        looked_up.append(host)
        return look_up("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    site.pages["/"], host = "Here.", f"wiki.test:{site.server_port}"
    assert tools(allow_host="wiki.test").visit(f"http://{host}").texts == ["Here."]
    assert looked_up.count("wiki.test") == 1
    assert site.requests[0].headers["host"] == host


@pytest.mark.parametrize(
    "url", ["file:///notes.txt", "data:,a", "two words", "http://", "http://[", ""]
)
def test_what_is_not_a_web_address(tools, url):
    assert tools().visit(url).status == "error"


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (itertools.repeat(b"a" * 2**16), {}),
        (b"a", {"Content-Length": str(10**10)}),
        (gzip.compress(gzip.compress(bytes(10**6)) * 2000), {"Content-Encoding": "gzip, gzip"}),
    ],
    ids=["endless", "huge", "bomb"],
)
def test_a_body_that_is_too_large(tools, site, body, headers):
    site.pages["/"] = Response(body, headers={"Content-Type": "text/html", **headers})
    assert "larger than 10 MB" in tools(allow_host=site.host).visit(site.url).content


def test_compressed_and_broken_replies(tools, site):
    site.pages = {
        "/zipped": Response(gzip.compress(b"Here."), headers={"Content-Encoding": "gzip"}),
        "/short": Response(b"Half", headers={"Content-Length": "99"}),
        "/cut": CUT,
    }
    found = tools(allow_host=site.host).visit([site.url + path for path in site.pages])
    assert found.texts == ["Here."]
    assert f"broke off ({site.url}/short, {site.url}/cut)" in found.content


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_dripping_headers_or_body_are_cut_off(tools, monkeypatch, start):
    def drip():
        with listener.accept()[0] as connection, pytest.raises(ConnectionError):
            for part in itertools.chain([start], itertools.repeat(b"a", 200)):
                connection.sendall(part)
                time.sleep(0.02)

    monkeypatch.setattr(download, "MAX_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        host, started = f"127.0.0.1:{listener.getsockname()[1]}", time.monotonic()
        assert "more than 0.2 s" in tools(allow_host=host).visit(f"http://{host}").content
        assert time.monotonic() - started < 2


def test_a_certificate_must_be_trusted_and_name_the_host(tools, monkeypatch, tmp_path, request):
    pem = tmp_path / "site.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=x -addext"
    command = [*make.split(), "subjectAltName=DNS:localhost", "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    site = Loopback(lambda _: "Here.")
    site.socket = context.wrap_socket(site.socket, server_side=True)
    agent = tools(allow_host=["localhost", "127.0.0.1"])
    named = f"https://localhost:{site.server_port}"
    with site:
        assert "certificate is not valid" in agent.visit(named).content
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        download._tls.cache_clear()
        request.addfinalizer(download._tls.cache_clear)
        assert "certificate is not valid" in agent.visit(f"https://{site.host}").content
        assert agent.visit(named).texts == ["Here."]


def test_a_proxy_in_the_environment_is_not_used(tools, site, serve, monkeypatch):
    proxy = serve(lambda _: "Elsewhere.")
    for name, value in {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)
    site.pages["/"] = "Here."
    assert tools(allow_host=site.host).visit(site.url).texts == ["Here."]
    assert proxy.requests == []


def test_text_after_a_whole_gzip_stream_is_ignored_but_damage_is_not(tools, site):
    whole, headers = gzip.compress(b"Here."), {"Content-Encoding": "gzip"}
    site.pages = {
        "/more": Response(whole + b"\n<!-- cached -->", headers=headers),
        "/damaged": Response(whole[:-8] + bytes(8), headers=headers),
    }
    agent = tools(allow_host=site.host)
    assert agent.visit(f"{site.url}/more").texts == ["Here."]
    assert agent.visit(f"{site.url}/damaged").status == "error"
