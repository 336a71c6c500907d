"""Which addresses lie under a listed prefix. Nothing here opens a connection."""

import posixpath
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restrap.jobs.addresses import Prefixes, UnlistedAddressError

SCHEMES = ("https", "s3")
LISTED = Prefixes.parse("SETTING", "https://files.test/data, s3://bucket/in/", SCHEMES)


@pytest.mark.parametrize(
    ("address", "requested"),
    [
        ("https://files.test/data", "https://files.test/data"),
        ("HTTPS://Files.Test:443/data/a b.csv?v=..", "https://files.test/data/a%20b.csv?v=.."),
        ("https://files.test/data/old/../a..csv", "https://files.test/data/a..csv"),
        ("s3://bucket/in/a.csv", "s3://bucket/in/a.csv"),
    ],
)
def test_an_address_under_a_prefix_passes(address, requested):
    url = LISTED.check(address, field="url")
    assert url == requested


@pytest.mark.parametrize(
    "address",
    [
        "https://files.test/database",
        "https://files.test/data%2Fa",
        "https://files.test/data/../a",
        "https://files.test/data/%2e%2E/a",
        "https://files.test/data/..%2fa",
        "https://files.test/data/%252e%252e/a",
        "https://files.test/data/..\\a",
        "https://files.test/data/..;/a",
        "https://files.test/data/.\t./a",
        "https://files.test.other.test/data",
        "https://files.test@other.test/data",
        "https://other.test\\@files.test/data",
        "https://files.test:8443/data",
        "http://files.test/data",
        "s3://bucket-2/in/a",
        "/data/a",
        "https://[",
        "https://xn--/\ud800",
    ],
    ids=ascii,
)
def test_any_other_is_refused(address):
    with pytest.raises(UnlistedAddressError, match=r"url: .* SETTING"):
        LISTED.check(address, field="url")


@given(st.lists(st.sampled_from(["/", ".", "..", "%2e", "%2f", "\\", "a", "data", "?", "#"])))
def test_what_passes_stays_under_the_prefix_on_a_server_that_decodes_first(pieces):
    try:
        url = LISTED.check("https://files.test/data/" + "".join(pieces), field="url")
    except UnlistedAddressError:
        return
    path = unquote(url.raw_path.decode().partition("?")[0]).replace("\\", "/")
    assert f"{posixpath.normpath(path)}/".startswith("/data/")


def test_with_no_prefix_nothing_passes():
    with pytest.raises(UnlistedAddressError, match="switched off"):
        Prefixes.parse("SETTING", " ", SCHEMES).check("https://files.test/", field="url")


@pytest.mark.parametrize("text", ["files.test", "https://", "ftp://a.test", "https://*.test/"])
def test_a_prefix_names_its_scheme_and_host(text):
    with pytest.raises(ValueError, match="prefix 2 should be https:// or s3://"):
        Prefixes.parse("SETTING", f"s3://bucket,{text}", SCHEMES)
