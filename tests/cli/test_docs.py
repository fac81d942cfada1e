"""Runs the examples of README.md and docs/*.md, one page as one script in a scratch directory.

- A block opened with "```sh test" is run. A line that ends in "# exit 1" must have that status.
- A block opened with "```LANG file=NAME" is written to NAME.
- The directory starts with copies of catalog/ and envoy/.
- $MCP_URL and http://localhost:3001/mcp are a live server-everything.
- `toolgate run` and `toolgate serve` go to the background, on free ports, and return once ready.
  localhost:10000 and localhost:9192 stand for those ports. The operator's token is set.
"""

import re
import shlex
import shutil

import pytest

from harness import tools
from harness.process import Process, free_port
from harness.service import OPERATOR_TOKEN

PAGES = sorted([*tools.ROOT.glob("README.md"), *tools.ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^( *)```(?:sh test|\w+ file=(\S+))\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

PRELUDE = r"""
set -euo pipefail
trap 'echo "FAILED: $BASH_COMMAND" >&2' ERR
exits() {
    local status=0
    eval "$2" || status=$?
    ((status == $1)) || { echo "FAILED: $2: exit $status, not $1" >&2; return 1; }
}
toolgate() {
    case ${1:-} in
    run) command toolgate "$@" --listen "127.0.0.1:$PROXY_PORT" \
        --service-admin-listen "127.0.0.1:$ADMIN_PORT" >run.log 2>&1 & ;;
    serve) command toolgate "$@" --listen 127.0.0.1:0 --admin-listen "127.0.0.1:$ADMIN_PORT" & ;;
    *) command toolgate "$@"; return ;;
    esac
    if [[ $1 == serve ]]; then
        until curl -sf "$TOOLGATE_ADMIN_URL/readyz"; do kill -0 $!; sleep 0.1; done
        return
    fi
    until grep -qs '^Ready' run.log; do kill -0 $! || { cat run.log; return 1; }; sleep 0.1; done
}
trap 'for job in $(jobs -p); do kill "$job" || true; done; wait' EXIT
"""


def script_of(page):
    steps = []
    for indent, name, text in BLOCK.findall(page.read_text()):
        text = re.sub(f"(?m)^{indent}", "", text)
        if name:
            path = shlex.quote(name)
            steps.append(f'mkdir -p "$(dirname {path})"; printf %s {shlex.quote(text)} >{path}')
        else:
            steps.append(re.sub(r"(?m)^(.+?) +# exit (\d)$", must_exit, text.replace("\\\n", "")))
    return "\n".join(steps)


def must_exit(line):
    return f"exits {line[2]} {shlex.quote(line[1])}"


@pytest.mark.parametrize("page", [*filter(script_of, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, everything, tmp_path):
    for name in "catalog", "envoy":
        shutil.copytree(tools.ROOT / name, tmp_path / name)
    programs = tmp_path / ".bin"
    programs.mkdir()
    (programs / "toolgate").symlink_to(tools.TOOLGATE)
    (programs / "envoy").symlink_to(tools.ENVOY)
    ports = {"10000": free_port(), "9192": free_port()}
    script = script_of(page).replace("http://localhost:3001/mcp", everything.url)
    script = re.sub(
        r"http://(?:localhost|127\.0\.0\.1):(10000|9192)\b",
        lambda url: f"http://127.0.0.1:{ports[url[1]]}",
        script,
    )
    env = {
        "MCP_URL": everything.url,
        "PROXY_PORT": str(ports["10000"]),
        "ADMIN_PORT": str(ports["9192"]),
        "TOOLGATE_ADMIN_URL": f"http://127.0.0.1:{ports['9192']}",
        "TOOLGATE_OPERATOR_TOKEN": OPERATOR_TOKEN,
    }
    script = f'PATH="{programs}:$PATH"\n{PRELUDE}{script}'
    with Process(["bash", "-c", script], env=env, cwd=tmp_path) as shell:
        assert shell.wait(240) == 0, shell.log[-6000:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_between_pages_leads_somewhere():
    links = [
        (page, path, anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
