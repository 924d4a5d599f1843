#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""How a build gets UCX's source, and what build.sh does with bad input.

Each download is from a server of the case's own.
"""

import os
import re
import shutil
import socket
from pathlib import Path

import pytest

from harness.builds import copy_installation
from harness.hosts import need_root
from harness.paths import TOP
from harness.processes import run, start, without_root, write_script
from harness.sources import Mirror, pack

TABLE = TOP / "config/ucx_releases.txt"


@pytest.fixture
def mirror():
    os.environ["no_proxy"] = "127.0.0.1"
    return Mirror()


@pytest.fixture
def checksum():
    """That of the mirror's archive of 1.22.0, a tree with one header."""
    os.makedirs("tree/src")
    Path("tree/configure.ac").touch()
    Path("tree/src/header.h").write_text("text")
    return pack("tree", "1.22.0")


# The script that gets it

@pytest.fixture
def get(checksum):
    """Runs a copy of the script, whose table records that archive."""
    os.mkdir("config")
    for name in "get_ucx_source.sh", "get_source.sh":
        shutil.copy(TOP / "config" / name, "config")
    Path("config", TABLE.name).write_text(re.sub(
        r"(?m)^1\.22\.0 \w+", f"1.22.0 {checksum}", TABLE.read_text()))

    def get_source(place, release="1.22.0", status=0, **env):
        line, = run("config/get_ucx_source.sh", release, "/no/libuct.so",
                    "a cache", env={"EFA_UCX_MIRROR": place, **env},
                    split=True, status=status).lines
        assert not list(Path().glob("a cache/download.*"))
        assert status != 0 or Path(line, "src/header.h").read_text() == "text"
        return line
    return get_source


@pytest.mark.parametrize("place", [
    "{url}", "{url}/", "{url}/ucx-1.22.0.tar.gz", "mirror", "~/mirror/",
    "{here}/mirror/ucx-1.22.0.tar.gz", "file://{here}/mirror", "my copy"])
def test_mirror_is_a_url_a_directory_or_an_archive(get, mirror, place):
    shutil.copy("mirror/ucx-1.22.0.tar.gz", "my copy")
    place = place.format(url=mirror.url, here=Path.cwd())
    tree = get(place, HOME=Path.cwd())

    # The second time it comes from the cache
    shutil.rmtree("mirror")
    assert get(place) == tree
    assert mirror.requests() == (place.startswith("http") *
                                 [("/ucx-1.22.0.tar.gz", "200")])


def test_default_is_each_published_archive_in_turn(get):
    """The curl in PATH is a stand-in, which connects to nothing."""
    write_script("bin/curl", 'echo "${@: -1}" >>asked; echo "no route" >&2; '
                 "exit 7", shell="/bin/bash")
    error = get(None, "1.15.0", status=1,
                PATH=f"{Path.cwd()}/bin:{os.environ['PATH']}")
    assert Path("asked").read_text().split() == [
        f"https://github.com/openucx/ucx/{path}" for path in
        ("releases/download/v1.15.0/ucx-1.15.0.tar.gz",
         "archive/v1.15.0.tar.gz")]
    assert re.search("^cannot get https:.*no route.*EFA_UCX_MIRROR", error)


def test_later_patch_release_gets_the_headers_of_its_minor(get):
    assert "/ucx-1.22.0-" in get("mirror", "1.22.7")


def test_unknown_release_needs_its_checksum(get):
    checksum = pack("tree", "1.40.0")
    assert "is unknown" in get("mirror", "1.40.0", status=1)
    get("mirror", "1.40.0", EFA_UCX_SHA256=f"{checksum.upper()}  ucx.tar.gz")


def test_failure_leaves_nothing_in_the_cache(get):
    Path("cut.tar.gz").write_bytes(
        Path("mirror/ucx-1.22.0.tar.gz").read_bytes()[:-9])
    assert "wrong checksum" in get("cut.tar.gz", status=1)
    assert os.listdir("a cache") == []
    get("mirror")


def test_each_supported_release_has_a_checksum():
    rows = [line.split() for line in TABLE.read_text().splitlines()
            if line[:1].isdigit()]
    assert ({int(release.split(".")[1]) for release, *_ in rows} ==
            set(range(13, 23)))
    assert len({checksum for _, checksum, *_ in rows}) == len(rows)
    for release, checksum, path, _ in rows:
        assert re.fullmatch("[0-9a-f]{64}", checksum)
        assert path.endswith(f"{release}.tar.gz")


# build.sh

def fake_ucx(release):
    """As much of an installed UCX as configure looks at before the source."""
    write_script(f"ucx-{release}/bin/ucx_info", "echo '#define NVALGRIND 1'")
    ucx = Path(f"ucx-{release}").absolute()
    (ucx / "include/uct/api").mkdir(parents=True)
    (ucx / "include/uct/api/version.h").write_text(
        f'#define UCT_VERNO_STRING "{release}"\n')
    (ucx / "lib").mkdir()
    (ucx / "lib/libuct.so").touch()
    return ucx


def copy_script():
    """Puts build.sh where another user can read it."""
    os.makedirs("source/contrib")
    for name in "contrib/build.sh", "contrib/common.sh", "configure.ac":
        shutil.copy(TOP / name, Path("source", name))
    return "source/contrib/build.sh"


@pytest.fixture
def refuses(afterwards):
    """Checks that build.sh fails in one line, and that it has changed nothing
    in an installation that works."""
    copy = copy_installation("prefix")

    def files():
        return {path: path.lstat().st_ctime_ns
                for path in copy.prefix.rglob("*") if not path.is_dir()}

    def check(pattern, *arguments, user=(), script=TOP / "contrib/build.sh",
              **env):
        before = files()
        run(user, script, "--prefix", copy.prefix, arguments, status=1,
            env={"EFA_BUILD_ROOT": Path("build").absolute(),
                 "EFA_CACHE_DIR": Path("cache").absolute(), **env}
            ).assert_one_line(f"^build.sh: .*{pattern}")
        assert files() == before

    def still_works():
        assert run(copy.launcher, "ucx_info", "-d").matching("Transport: efa")

    afterwards(still_works)
    return check


def test_failed_download_is_one_line(refuses, mirror):
    ucx = f"--with-ucx={fake_ucx('1.21.0')}"
    refuses(r"cannot get http:.*/ucx-1.21.0.tar.gz \(.* 404.*EFA_UCX_MIRROR",
            ucx, EFA_UCX_MIRROR=mirror.url)
    refuses(f"cannot get {Path.cwd()}/gone.tar.gz .*No such file", ucx,
            EFA_UCX_MIRROR="gone.tar.gz")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refuses("cannot get http:.*connect", ucx,
                EFA_UCX_MIRROR=f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_wrong_checksum_is_one_line(refuses, mirror, checksum):
    ucx = f"--with-ucx={fake_ucx('1.22.0')}"
    refuses(rf"wrong checksum \({checksum}, where 258941cd", ucx,
            EFA_UCX_MIRROR=mirror.url)
    refuses("EFA_UCX_SHA256 must be 64 hexadecimal digits", ucx,
            EFA_UCX_MIRROR=mirror.url, EFA_UCX_SHA256="abc")


def test_unknown_ucx_is_one_line(refuses):
    refuses("UCX 1.40.0 is unknown.*--with-ucx-src",
            "--with-ucx", fake_ucx("1.40.0"))
    refuses("UCX 1.12.1 .*too old", "--with-ucx", fake_ucx("1.12.1"))
    refuses("nowhere is not a directory", "--with-ucx=nowhere")
    os.mkdir("empty")
    refuses("empty holds no UCX", "--with-ucx=empty")
    os.mkdir("my wheel")
    refuses("my wheel; give --with-ucx a symbolic link", "--with-ucx=my wheel")
    for name in "libucm", "libucs", "libuct", "libucp":
        Path("empty", f"{name}-0badc0de.so.0").write_text("text")
    refuses("cannot open the UCX in .*too short", "--with-ucx=empty")


def test_ucx_that_was_moved_can_be_read(refuses):
    """Its ucx_info has no search path that leads to its libraries."""
    ucx = fake_ucx("1.40.0")
    run("cc", "-shared", "-o", ucx / "lib/libown.so", "-xc", "/dev/null")
    tool = shutil.copy(shutil.which("ucx_info"), ucx / "bin")
    run("patchelf", "--add-needed", "libown.so", tool)
    refuses("UCX 1.40.0 is unknown", "--with-ucx", ucx)


def test_two_builds_from_one_checkout_take_turns():
    def build(ucx):
        return start(TOP / "contrib/build.sh", "--prefix=prefix", "--with-ucx",
                     ucx, env={"EFA_BUILD_ROOT": Path("build").absolute()})

    slow = fake_ucx("1.40.0")
    write_script(slow / "bin/ucx_info", f"""
        touch {slow}/began
        until [ -e {slow}/go ]; do sleep 0.05; done
        echo '#define NVALGRIND 1'
        """)
    first = build(slow)
    first.wait_until((slow / "began").exists)
    second = build(fake_ucx("1.41.0"))
    second.wait_for_line("^Waiting for another build.sh")
    (slow / "go").touch()
    first.wait(1).assert_one_line("UCX 1.40.0 is unknown")
    assert second.wait(1).matching("UCX 1.41.0 is unknown")


def build_without_curl(user=(), **env):
    """As on a minimal Debian. This apt-get only records what it is asked."""
    write_script("tools/dpkg-query", """
        case $* in *curl | *ca-certificates) ;; *) echo installed ;; esac
        """)
    write_script("tools/apt-get", f'echo "$*" >>{Path.cwd()}/asked')
    for tool in Path("/usr/bin").iterdir():
        if tool.name not in ("curl", "dpkg-query", "apt-get", "sudo"):
            Path("tools", tool.name).symlink_to(tool)
    script = copy_script()
    os.chmod("source", 0o777)
    return run(user, "env", f"PATH={Path.cwd()}/tools", script, "--with-ucx",
               fake_ucx("1.22.0"), env={"EFA_BUILD_ROOT": None, **env},
               status=1)


def test_curl_comes_with_certificates():
    need_root()
    build_without_curl()
    assert {"curl", "ca-certificates"} <= set(
        Path("asked").read_text().split())


def test_conda_user_is_told_how_to_get_a_tool_without_root():
    build_without_curl(without_root(), CONDA_PREFIX="/env").assert_one_line(
        "apt-get install .*curl.*; or, without root, .*conda environment")


def test_unwritable_prefix_is_one_line(refuses):
    Path("file").touch()
    refuses("cannot write to .*/file .*Not a directory", "--prefix=file/efa")
    refuses("--add needs an installation", "--prefix=new", "--add")

    script = copy_script()
    user = without_root()
    run("chmod", "-R", "a+w", "prefix")
    for directory in ("prefix/share/man/man1", "prefix/share/modulefiles",
                      "prefix/lib/ucx", "prefix/lib"):
        os.chmod(directory, 0o555)
        refuses(f"cannot write to .*/{directory}(/.)? .*Permission denied.*"
                "--prefix", user=user, script=script)
        os.chmod(directory, 0o777)
