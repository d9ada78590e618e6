"""allow.sites. Every server here is the test's own, on loopback."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.box import wait_for
from support.servers import site

from routines.model.errors import RoutinesError
from routines.model.sites import Site, parse_site


@pytest.mark.parametrize(
    ("listed", "asked", "admitted"),
    [
        ("Example.com.", "example.com:22", True),
        ("example.com", "www.example.com:443", False),
        ("*.example.com", "a.b.example.com:443", True),
        ("*.example.com", "example.com:443", False),
        ("*.example.com", "badexample.com:443", False),
        ("example.com:443", "example.com:80", False),
        ("[::1]", "[::1]:80", True),
    ],
)
def test_which_hosts_a_site_admits(listed, asked, admitted):
    assert parse_site(listed).admits(parse_site(asked)) is admitted


@given(st.text("ab.*:[]/@ 09\n", max_size=12))
def test_any_text_is_a_site_that_reads_back_or_a_refusal(text):
    try:
        found = parse_site(text)
    except RoutinesError as error:
        assert error.problem.repair
    else:
        assert isinstance(found, Site) and parse_site(str(found)) == found


def test_listed_hosts_are_reached_by_any_route_and_others_by_none(box):
    with site("yes") as allowed, site("no") as other:
        routes = ("", "--proxytunnel", "--noproxy '*'")
        tries = [
            f"curl -sf {route} http://{each.address}/"
            for each in (allowed, other)
            for route in routes
        ]
        tries.append(
            f"curl -sf -H 'Host: {other.address}' http://{allowed.address}/ http://{other.address}/"
        )
        box.add("job", "; ".join([*tries, "true"]), "--sandbox", "--allow-site", allowed.address)
        result = box.call("run", "job")
    assert result.stdout.split() == ["yes"] * 4 and other.hits == []
    assert other.address in result.stderr and other.address in box.call("logs", "job").stdout


def test_an_empty_list_allows_nothing_and_no_list_leaves_the_network_open(box):
    with site("yes") as server:
        for allow, expected in (("allow: {sites: []}", ""), ("", "yes\n")):
            box.write("job", f"command: curl -sf http://{server.address}/\nsandbox: true\n{allow}")
            assert box.call("run", "job", status=None).stdout == expected


def test_the_proxy_outlives_the_daemon(box, checkout):
    with site("yes") as allowed, site("no") as other:
        wait = "touch up; until [ -e go ]; do sleep 0.05; done"
        command = f"{wait}; curl -sf http://{other.address}/; curl -sf http://{allowed.address}/"
        flags = ("--sandbox", "--cwd", checkout, "--at", "+1s", "--allow-site", allowed.address)
        box.add("job", command, *flags)
        daemon = box.start_daemon()
        wait_for((checkout / "up").exists)
        daemon.kill()
        box.start_daemon()
        (checkout / "go").touch()
        assert box.await_run("job", "completed")["refusedHosts"] == [other.address]
    assert box.call("report", "job").stdout == "yes\n"


def test_a_supervised_run_is_ended_whole_with_time_to_tidy_up(box):
    tidy = 'trap "sleep 1; echo tidied; exit" TERM; echo up; sleep 300 & wait'
    command = f"setsid sleep 300 & sh -c '{tidy}'; :"
    box.add("job", command, "--sandbox", "--allow-site", "a.example")
    run = box.spawn("run", "job")
    assert run.stdout.readline() == "up\n"
    box.call("cancel", "job")
    assert run.stdout.read() == "tidied\n"
    wait_for(lambda: not box.processes(), "every process to end")
